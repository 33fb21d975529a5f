// refused: input:4: pack_matrix: an op that is made for one machine
program {
  %x = data() {name = "x"} : f32[1, 2, 3]
  %y = pack_matrix(%x) {panel_width = 5}
  fetch(%y) {name = "y"}
}
