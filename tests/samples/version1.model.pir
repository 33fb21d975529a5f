version 1

// y = 2 * relu(x w + b), and the sums of y's rows.
program {
  %x = data() {name = "x"} : f32[3, 4]
  %w = parameter() {name = "fc.w"} : f32[4, 3]
  %b = parameter() {name = "fc.b"} : f32[3]
  %h = matmul(%x, %w)
  %a = add(%h, %b)
  %r = relu(%a)
  %y = scale(%r) {scale = 2.0}
  %s = sum(%y) {axis = [1]}
  fetch(%y) {name = "y"}
  fetch(%s) {name = "sums"}
}
