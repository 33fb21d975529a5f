# cmake -D PAGE=page.html -D OUTPUT=page.inc -P embed.cmake
# Puts the style sheets and scripts that a page links to into it, and writes it as a C++ string literal.
get_filename_component(folder ${PAGE} DIRECTORY)
file(READ ${PAGE} page)

function(inline pattern tag)
  while(page MATCHES "${pattern}")
    file(READ ${folder}/${CMAKE_MATCH_1} content)
    string(REPLACE "${CMAKE_MATCH_0}" "<${tag}>\n${content}</${tag}>" page "${page}")
  endwhile()
  set(page "${page}" PARENT_SCOPE)
endfunction()

inline("<link rel=\"stylesheet\" href=\"([a-z_]+\\.css)\">" style)
inline("<script src=\"([a-z_]+\\.js)\"></script>" script)
file(WRITE ${OUTPUT} "R\"page(${page})page\"\n")
