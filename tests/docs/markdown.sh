#!/usr/bin/env bash
# What the scripts of this folder share: reading a page, and reporting on it.
# The variables that `read_page` sets are for its callers.
# shellcheck disable=SC2034

faults=0

# fault MESSAGE...: reports a fault at the current place, and goes on.
fault() {
  printf '%s:%s: %s\n' "$page" "$line_number" "$*" >&2
  faults=$((faults + 1))
}

# Ends the script with status 1 if there was a fault.
stop_if_faulty() {
  ((faults == 0)) && return
  echo "tests/docs/README.md says how the docs are checked." >&2
  exit 1
}

# read_page PAGE ON_BLOCK [ON_PROSE]: calls ON_PROSE with each line outside the fences, and ON_BLOCK for each block,
# with `language`, `options` and `body` set. `page` and `line_number` say where the line or the block starts.
read_page() {
  page=$1
  declare -gA options
  local on_block=$2 on_prose=${3:-:} lines index fence='' indent='' words word
  local tick='`'
  local opening="^( *)($tick{3,}|~{3,})([^$tick]*)$"
  mapfile -t lines <"$page"
  for index in "${!lines[@]}"; do
    if [[ -n $fence && ${lines[index]} == "$indent$fence" ]]; then
      fence=''
      "$on_block"
    elif [[ -n $fence ]]; then
      body+=${lines[index]#"$indent"}$'\n'
    elif [[ ${lines[index]} =~ $opening ]]; then
      line_number=$((index + 1)) indent=${BASH_REMATCH[1]} fence=${BASH_REMATCH[2]} body='' options=()
      read -r -a words <<<"${BASH_REMATCH[3]}"
      language=${words[0]:-}
      for word in "${words[@]:1}"; do options[${word%%=*}]=${word#*=}; done
    else
      line_number=$((index + 1))
      if [[ ${lines[index]} == '    '* && -z ${lines[index - 1]} ]]; then fault "code needs a fence"; fi
      "$on_prose" "${lines[index]}"
    fi
  done
  [[ -z $fence ]] || fault "the block is never closed"
}
