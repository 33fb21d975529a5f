// One transformer block, tensor-parallel. The weights are annotated: attention is split by heads and the
// MLP by its hidden dim. Completion shards the rest, and finds that two all-reduces are all it takes.
//
//   pir-run examples/transformer_block.pir --params random --input random --check --verbose

mesh @m = [tp = 2]

program {
  %x = data() {name = "x"} : f32[1, 128, 768]

  %wq = parameter() {name = "wq"} : f32[768, 12, 64] @m[_, tp, _]
  %wk = parameter() {name = "wk"} : f32[768, 12, 64] @m[_, tp, _]
  %wv = parameter() {name = "wv"} : f32[768, 12, 64] @m[_, tp, _]
  %wo = parameter() {name = "wo"} : f32[12, 64, 768] @m[tp, _, _]
  %norm1 = layer_norm(%x) {begin_norm_axis = 2}
  %q = einsum(%norm1, %wq) {equation = "bte,ehd->bthd"}
  %k = einsum(%norm1, %wk) {equation = "bte,ehd->bthd"}
  %v = einsum(%norm1, %wv) {equation = "bte,ehd->bthd"}
  %heads = attention(%q, %k, %v) {causal = true}
  %attended = einsum(%heads, %wo) {equation = "bthd,hde->bte"}
  %h = add(%x, %attended)

  %w1 = parameter() {name = "w1"} : f32[768, 3072] @m[_, tp]
  %w2 = parameter() {name = "w2"} : f32[3072, 768] @m[tp, _]
  %norm2 = layer_norm(%h) {begin_norm_axis = 2}
  %up = matmul(%norm2, %w1)
  %active = gelu(%up) {approximate = true}
  %down = matmul(%active, %w2)
  %y = add(%h, %down) : @m[_, _, _]  // whole on every rank, as a next block would want it

  fetch(%y) {name = "y"}
}
