mesh @m = [tp = 2]

program rank 1 {
  %x = data() {name = "x"} : f32[3, 2] @m[_, tp] global_shape [3, 4]
  %w = parameter() {name = "fc.w"} : f32[2, 3] @m[tp, _] global_shape [4, 3]
  %b = parameter() {name = "fc.b"} : f32[3] @m[_] global_shape [3]
  %h = matmul(%x, %w) {transpose_x = false, transpose_y = false} : f32[3, 3]
  %h.1 = reduce_scatter(%h) {shape = [3, 3], dtype = "f32", from = @m[_, _] partial(sum: tp), to = @m[tp, _], windows = [], image = false} : f32[1, 3]
  %a = add(%h.1, %b) : f32[1, 3]
  %r = relu(%a) : f32[1, 3]
  %y = scale(%r) {scale = 2.0, bias = 0.0, bias_after_scale = true} : f32[1, 3] @m[tp, _] global_shape [3, 3]
  %s = sum(%y) {axis = [1], dtype = "", keepdim = false} : f32[1] @m[tp] global_shape [3]
  fetch(%y) {name = "y"}
  fetch(%s) {name = "sums"}
  origin() {fingerprint = "b7bed5387fc2819c", inputs = ["x", "f32[3, 4] @m[_, tp]"], states = [], outputs = ["y", "f32[3, 3] @m[tp, _]", "sums", "f32[3] @m[tp]"], random_ranges = [-1, 1]}
}
