# pass: InferType, EliminateCommonSubexpr
@R.function
def main(x: R.Tensor((3, 3), "float32"), c: R.Tensor((), "bool")):
    a = R.exp(x)
    b = R.exp(x)
    rows = R.sum(a, axis=[0])
    rows_again = R.sum(b, axis=[0])
    columns = R.sum(b, axis=[1])
    zero = R.multiply(x, R.const(0.0, "float32"))
    minus_zero = R.multiply(x, R.const(-0.0, "float32"))
    if c:
        y = R.add(R.exp(x), R.abs(x))
    else:
        y = R.abs(x)
    after = R.abs(x)
    return rows, rows_again, columns, zero, minus_zero, y, after
# ---- expect ----
@I.ir_module
class Module:
    @R.function
    def main(x: R.Tensor((3, 3), "float32"), c: R.Tensor((), "bool")) -> R.Tuple(R.Tensor((3,), "float32"), R.Tensor((3,), "float32"), R.Tensor((3,), "float32"), R.Tensor((3, 3), "float32"), R.Tensor((3, 3), "float32"), R.Tensor((3, 3), "float32"), R.Tensor((3, 3), "float32")):
        with R.dataflow():
            a: R.Tensor((3, 3), "float32") = R.exp(x)
            rows: R.Tensor((3,), "float32") = R.sum(a, axis=[0])
            columns: R.Tensor((3,), "float32") = R.sum(a, axis=[1])
            zero: R.Tensor((3, 3), "float32") = R.multiply(x, R.const(0.0, "float32"))
            minus_zero: R.Tensor((3, 3), "float32") = R.multiply(x, R.const(-0.0, "float32"))
            R.output(a, rows, columns, zero, minus_zero)
        if c:
            lv: R.Tensor((3, 3), "float32") = R.abs(x)
            y_1: R.Tensor((3, 3), "float32") = R.add(a, lv)
            y: R.Tensor((3, 3), "float32") = y_1
        else:
            y_2: R.Tensor((3, 3), "float32") = R.abs(x)
            y: R.Tensor((3, 3), "float32") = y_2
        with R.dataflow():
            after: R.Tensor((3, 3), "float32") = R.abs(x)
            R.output(after)
        return (rows, rows, columns, zero, minus_zero, y, after)
