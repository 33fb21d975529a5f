program {
  %x = data() {name = "x"} : f32[?, 2]
  %w = parameter() {name = "w"} : f32[2]
  %products = multiply(%x, %w)
  %loss = sum(%products)
  fetch(%loss) {name = "loss"}
}
