# pass: BindTarget, AnnotateDeviceRegions, SplitHostDevice, LowerDeviceKernelLaunch, MakePackedAPI
# The two kernels are one. `n` is recovered from a size of `n + 1`.
@T.prim_func
def main(a: T.handle, gain: T.float32):
    n = T.int32()
    A = T.match_buffer(a, (n + 1,))
    for step in range(2):
        with T.launch_thread("blockIdx.x", n) as i:
            A[i + 1] = A[i + 1] * gain
    with T.launch_thread("blockIdx.x", n) as j:
        A[j + 1] = A[j + 1] * gain
# ---- expect ----
@I.ir_module
class Module:
    @T.prim_func
    def main(*args):
        T.func_attr({"calling_conv": 1, "target": T.target("llvm"), "device": "opencl", "device_context": "opencl"})
        assert T.arg_count() == 2, "main takes 2 argument(s)"
        assert T.arg_is(0, "float32", ndim=1, memory="device"), "A must be a float32 tensor of rank 1 in device memory"
        assert T.arg_is(1, "float32"), "gain must be a float32 scalar"
        gain: T.float32 = T.arg_scalar(1)
        n: T.int32 = T.Cast("int32", T.arg_size(0, 0) - 1)
        assert 0 <= n, "n must be from 0 to 2147483647"
        assert T.arg_size(0, 0) == T.Cast("int64", n + 1), "A.shape[0] must be n + 1"
        A = T.arg_buffer(0, (n + 1,), "float32")
        for step in range(2):
            T.launch_kernel(Module.main_kernel, A, n, gain, groups=(n,), group_size=(1,))
        T.launch_kernel(Module.main_kernel, A, n, gain, groups=(n,), group_size=(1,))

    @T.prim_func
    def main_kernel(var_A: T.handle, n: T.int32, gain: T.float32):
        T.func_attr({"calling_conv": 2, "target": T.target("opencl")})
        A = T.match_buffer(var_A, (n + 1,), "float32")
        i = T.launch_thread("blockIdx.x", n)
        A[i + 1] = A[i + 1] * gain
