; Cut down from the host code of a random schedule. LLVM 22's vectoriser of straight-line code damages it for znver5.
%Argument = type { ptr, ptr, i32, i32, i32 }
define i32 @main_packed(ptr %runtime, ptr %arguments, i32 %argument_count, ptr %context) noinline nounwind {
  %P = alloca [32 x i32]
  %Y_global = alloca [32 x i32]
  %X_local = alloca [4 x i32]
  br label %check.holds.13
check.holds.13:
  %arg0.data.at = getelementptr %Argument, ptr %arguments, i32 0, i32 0
  %X = load ptr, ptr %arg0.data.at
  %arg3.data.at = getelementptr %Argument, ptr %arguments, i32 3, i32 0
  %Y = load ptr, ptr %arg3.data.at
  br label %for.j.test
for.j.test:
  %j = phi i32 [ 0, %check.holds.13 ], [ %j.next, %for.i_1.done ]
  %j.in_range = icmp slt i32 %j, 8
  br i1 %j.in_range, label %for.j.body, label %for.j.done
for.j.body:
  br label %for.i_1.test
for.i_1.test:
  %i_1 = phi i32 [ 0, %for.j.body ], [ %i_1.next, %for.threadIdx_x.done ]
  %i_1.in_range = icmp slt i32 %i_1, 3
  br i1 %i_1.in_range, label %for.i_1.body, label %for.i_1.done
for.i_1.body:
  br label %for.threadIdx_x.test
for.threadIdx_x.test:
  %threadIdx_x = phi i32 [ 0, %for.i_1.body ], [ %threadIdx_x.next, %if.done ]
  %threadIdx_x.in_range = icmp slt i32 %threadIdx_x, 2
  br i1 %threadIdx_x.in_range, label %for.threadIdx_x.body, label %for.threadIdx_x.done
for.threadIdx_x.body:
  br label %for.ax0.test
for.ax0.test:
  %ax0 = phi i32 [ 0, %for.threadIdx_x.body ], [ %ax0.next, %for.ax0.body ]
  %ax0.in_range = icmp slt i32 %ax0, 4
  br i1 %ax0.in_range, label %for.ax0.body, label %for.ax0.done
for.ax0.body:
  %product = mul i32 %ax0, 8
  %sum = add i32 %product, %j
  %index = sext i32 %sum to i64
  %X_flat.at = getelementptr i32, ptr %X, i64 %index
  %X_flat.value = load i32, ptr %X_flat.at
  %index.1 = sext i32 %ax0 to i64
  %X_local.at = getelementptr i32, ptr %X_local, i64 %index.1
  store i32 %X_flat.value, ptr %X_local.at
  %ax0.next = add i32 %ax0, 1
  br label %for.ax0.test
for.ax0.done:
  %product.1 = mul i32 %threadIdx_x, 3
  %index.2 = add i32 %product.1, %i_1
  %index.3 = sext i32 %index.2 to i64
  %X_local.at.1 = getelementptr i32, ptr %X_local, i64 %index.3
  %X_local.value = load i32, ptr %X_local.at.1
  %sum.2 = add i32 %index.2, 1
  %min = call i32 @llvm.smin.i32(i32 %sum.2, i32 3)
  %index.4 = sext i32 %min to i64
  %X_local.at.2 = getelementptr i32, ptr %X_local, i64 %index.4
  %X_local.value.1 = load i32, ptr %X_local.at.2
  %difference = sub i32 %X_local.value, %X_local.value.1
  %product.2 = mul i32 %threadIdx_x, 24
  %product.3 = mul i32 %i_1, 8
  %sum.3 = add i32 %product.2, %product.3
  %sum.4 = add i32 %sum.3, %j
  %index.5 = sext i32 %sum.4 to i64
  %P.at = getelementptr i32, ptr %P, i64 %index.5
  store i32 %difference, ptr %P.at
  br label %if.done
if.done:
  %threadIdx_x.next = add i32 %threadIdx_x, 1
  br label %for.threadIdx_x.test
for.threadIdx_x.done:
  %i_1.next = add i32 %i_1, 1
  br label %for.i_1.test
for.i_1.done:
  %j.next = add i32 %j, 1
  br label %for.j.test
for.j.done:
  br label %for.blockIdx_y.test
for.blockIdx_y.test:
  %blockIdx_y = phi i32 [ 0, %for.j.done ], [ %blockIdx_y.next, %for.threadIdx_y.done ]
  %blockIdx_y.in_range = icmp slt i32 %blockIdx_y, 2
  br i1 %blockIdx_y.in_range, label %for.blockIdx_y.body, label %for.blockIdx_y.done
for.blockIdx_y.body:
  br label %for.threadIdx_y.test
for.threadIdx_y.test:
  %threadIdx_y = phi i32 [ 0, %for.blockIdx_y.body ], [ %threadIdx_y.next, %if.done.1 ]
  %threadIdx_y.in_range = icmp slt i32 %threadIdx_y, 3
  br i1 %threadIdx_y.in_range, label %for.threadIdx_y.body, label %for.threadIdx_y.done
for.threadIdx_y.body:
  %product.4 = mul i32 %blockIdx_y, 3
  %sum.5 = add i32 %product.4, %threadIdx_y
  %less.1 = icmp slt i32 %sum.5, 4
  br i1 %less.1, label %if.then.1, label %if.done.1
if.then.1:
  br label %for.j.test.1
for.j.test.1:
  %j.1 = phi i32 [ 0, %if.then.1 ], [ %j.next.1, %for.j.body.1 ]
  %j.in_range.1 = icmp slt i32 %j.1, 8
  br i1 %j.in_range.1, label %for.j.body.1, label %for.j.done.1
for.j.body.1:
  %product.5 = mul i32 %blockIdx_y, 24
  %product.6 = mul i32 %threadIdx_y, 8
  %sum.6 = add i32 %product.5, %product.6
  %index.6 = add i32 %sum.6, %j.1
  %index.7 = sext i32 %index.6 to i64
  %P.at.1 = getelementptr i32, ptr %P, i64 %index.7
  %P.value = load i32, ptr %P.at.1
  %product.7 = mul i32 %P.value, 4
  %product.8 = mul i32 %blockIdx_y, 3
  %sum.8 = add i32 %product.7, %product.8
  %sum.9 = add i32 %sum.8, %threadIdx_y
  %difference.1 = sub i32 %sum.9, %j.1
  %index.8 = sext i32 %index.6 to i64
  %Y_global.at = getelementptr i32, ptr %Y_global, i64 %index.8
  store i32 %difference.1, ptr %Y_global.at
  %j.next.1 = add i32 %j.1, 1
  br label %for.j.test.1
for.j.done.1:
  br label %if.done.1
if.done.1:
  %threadIdx_y.next = add i32 %threadIdx_y, 1
  br label %for.threadIdx_y.test
for.threadIdx_y.done:
  %blockIdx_y.next = add i32 %blockIdx_y, 1
  br label %for.blockIdx_y.test
for.blockIdx_y.done:
  br label %for.ax0.test.1
for.ax0.test.1:
  %ax0.1 = phi i32 [ 0, %for.blockIdx_y.done ], [ %ax0.next.1, %for.ax1.done ]
  %ax0.in_range.1 = icmp slt i32 %ax0.1, 4
  br i1 %ax0.in_range.1, label %for.ax0.body.1, label %for.ax0.done.1
for.ax0.body.1:
  br label %for.ax1.test
for.ax1.test:
  %ax1 = phi i32 [ 0, %for.ax0.body.1 ], [ %ax1.next, %for.ax1.body ]
  %ax1.in_range = icmp slt i32 %ax1, 8
  br i1 %ax1.in_range, label %for.ax1.body, label %for.ax1.done
for.ax1.body:
  %product.9 = mul i32 %ax0.1, 8
  %index.9 = add i32 %product.9, %ax1
  %index.10 = sext i32 %index.9 to i64
  %Y_global.at.1 = getelementptr i32, ptr %Y_global, i64 %index.10
  %Y_global.value = load i32, ptr %Y_global.at.1
  %index.11 = sext i32 %index.9 to i64
  %Y_flat.at = getelementptr i32, ptr %Y, i64 %index.11
  store i32 %Y_global.value, ptr %Y_flat.at
  %ax1.next = add i32 %ax1, 1
  br label %for.ax1.test
for.ax1.done:
  %ax0.next.1 = add i32 %ax0.1, 1
  br label %for.ax0.test.1
for.ax0.done.1:
  ret i32 0
}
