mesh @m = [dp = 2, tp = 2]
mesh @n = [tp = 2] ranks [5, 4]

program {
  %x = data() {name = "x"} : f32[?, 6] @m[(dp, tp), _]
  %w = parameter() {name = "fc.w"} : f32[2, 3] @m[_, tp] partial(max: dp)
  %c = data() {name = "c"} : bool[]
  %s = data() {name = "s"} : i64[2]
  %k = constant() {value = dense<i32[2]>[7, -8]} : i32[2]
  %r = reshape(%x) {shape = %s} : f32[?, ?]
  %a, %b = legacy.every_kind(none, %k) {flag = true, int = -3, float = 0.1, text = "é", ints = [1, 2], floats = [nan, 2.5], texts = ["a", ""], place = @n[tp]} : selected_rows<f16[10, 4]>, list<c64[?]>
  %t = if(%c) : f32[2, 3] then {
    %l = while(%c, %w) : f32[2, 3] do (%i : f32[2, 3]) {
      yield(%c, %i)
    }
    yield(%l)
  } else {
    yield(%w)
  }
  legacy.every_type() {f32 = dense<f32[]>[1.5], f64 = dense<f64[]>[0.1], f16 = dense<f16[]>[-2.5], bf16 = dense<bf16[]>[256.0], i64 = dense<i64[]>[-4294967297], i16 = dense<i16[]>[-300], i8 = dense<i8[]>[-128], u8 = dense<u8[]>[255], bool = dense<bool[2]>[1, 0], c64 = dense<c64[]>[1.0, -2.0], c128 = dense<c128[]>[0.1, 0.2]}
  legacy.every_reduction() {sum = @m[] partial(sum: dp, tp), min = @m[] partial(min: tp), prod = @m[] partial(prod: dp), and = @n[] partial(and: tp), or = @n[] partial(or: tp)}
  %y = reshard(%t) : f32[2, 3] @n[tp, _]
  fetch(%y) {name = "y"}
}
