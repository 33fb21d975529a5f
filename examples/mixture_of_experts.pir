// A mixture of 8 experts over 4 ranks. Each of 512 tokens goes to its best two, and none is dropped: the experts take
// 128 tokens a turn, for as many turns as the busiest needs. Only the rows of those tokens travel.
mesh @m = [ep = 4]

program {
  %x = data() {name = "x"} : f32[512, 256] @m[ep, _]
  %router = parameter() {name = "router"} : f32[256, 8]
  %up = parameter() {name = "up"} : f32[8, 256, 64] @m[ep, _, _]
  %down = parameter() {name = "down"} : f32[8, 64, 256] @m[ep, _, _]

  %scores = matmul(%x, %router)
  %best, %experts = topk(%scores) {k = 2}
  %gates = softmax(%best)

  // Each expert has a queue of its tokens, and each token knows its places in two queues.
  %choices = one_hot(%experts) {num_classes = 8}
  %either = sum(%choices) {axis = [1]}
  %chosen = cast(%either) {dtype = "i32"}
  %before = cumsum(%chosen) {axis = 0, exclusive = true}
  %place = take_along_axis(%before, %experts) {axis = 1}
  %places = cast(%place) {dtype = "i64"}
  %by_expert = transpose(%chosen) {perm = [1, 0]} : @m[ep, _]
  %flags, %queues = argsort(%by_expert) {descending = true}
  %longest = max(%places)

  %zero = full() {shape = [], value = 0, dtype = "i64"}
  %turn = full() {shape = [], value = 128, dtype = "i64"}
  %seats = arange() {end = 128}
  %nothing = full() {shape = [512, 256], value = 0} : @m[ep, _]
  %go = less_equal(%zero, %longest)
  %served, %y = while(%go, %zero, %nothing) do (%first : i64[], %so_far : f32[512, 256] @m[ep, _]) {
    // A seat that is left over takes token 0, which a rank receives once.
    %now = add(%first, %seats)
    %queued = gather(%queues, %now) {axis = 1}
    %flag = gather(%flags, %now) {axis = 1}
    %is_taken = cast(%flag) {dtype = "bool"}
    %tokens = where(%is_taken, %queued, %zero)
    %sent = embedding(%tokens, %x) : @m[ep, _, _]

    %wide = matmul(%sent, %up)
    %hidden = relu(%wide)
    %answers = matmul(%hidden, %down)
    %rows = reshape(%answers) {shape = [-1, 256]} : @m[ep, _]

    %seat = subtract(%places, %first)
    %has_come = less_equal(%zero, %seat)
    %has_not_passed = less_than(%seat, %turn)
    %is_now = logical_and(%has_come, %has_not_passed)
    %start = multiply(%experts, %turn)
    %row = add(%start, %seat)
    %wanted = where(%is_now, %row, %zero)
    %returned = embedding(%wanted, %rows) : @m[ep, _, _]

    %counts = cast(%is_now) {dtype = "f32"}
    %shares = multiply(%gates, %counts)
    %mixed = einsum(%shares, %returned) {equation = "tk,tkd->td"}
    %total = add(%so_far, %mixed)
    %next = add(%first, %turn)
    %again = less_equal(%next, %longest)
    yield(%again, %next, %total)
  }
  fetch(%y) {name = "y"}
}
