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
  %y = reshard(%t) : f32[2, 3] @n[tp, _]
  fetch(%y) {name = "y"}
}
