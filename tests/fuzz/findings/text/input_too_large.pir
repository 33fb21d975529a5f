// refused: input:3: the shape
program {
  %x = data() {name = "x"} : f32[?, 281474976710655]
}
