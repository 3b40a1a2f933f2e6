"""The passes, in order. Verifiers stand where the code that they judge is first in plain view."""

from __future__ import annotations

from compiler.passes.apply_default_schedule import apply_default_schedule
from compiler.passes.apply_schedule import apply_schedule
from compiler.passes.apply_tuning_records import apply_tuning_records
from compiler.passes.base import Pass
from compiler.passes.bind_target import bind_target
from compiler.passes.graph.aot_lower_main import lower_main
from compiler.passes.graph.dead_code_elimination import eliminate_dead_code
from compiler.passes.graph.eliminate_common_subexpr import eliminate_common_subexpr
from compiler.passes.graph.fold_constant import fold_constant
from compiler.passes.graph.fuse_ops import fuse_ops
from compiler.passes.graph.fuse_tir import fuse_tir
from compiler.passes.graph.infer_type import infer_type
from compiler.passes.graph.inline_functions import inline_functions
from compiler.passes.graph.keep_channels_last import keep_channels_last
from compiler.passes.graph.legalize_ops import legalize_ops
from compiler.passes.graph.simplify_inference import simplify_inference
from compiler.passes.loops.common_subexpr_elim import eliminate_common_subexpressions
from compiler.passes.loops.compact_buffer_allocation import compact_buffer_allocation
from compiler.passes.loops.flatten_buffer import flatten_buffer
from compiler.passes.loops.inject_double_buffer import inject_double_buffer
from compiler.passes.loops.inject_virtual_thread import inject_virtual_thread
from compiler.passes.loops.lower_cross_thread_reduction import lower_cross_thread_reduction
from compiler.passes.loops.lower_init_block import lower_init_block
from compiler.passes.loops.lower_intrin import lower_intrin
from compiler.passes.loops.lower_match_buffer import lower_match_buffer
from compiler.passes.loops.lower_opaque_block import lower_opaque_block
from compiler.passes.loops.lower_warp_memory import lower_warp_memory
from compiler.passes.loops.narrow_data_type import narrow_data_type
from compiler.passes.loops.plan_allocation_location import plan_allocation_location
from compiler.passes.loops.simplify import simplify
from compiler.passes.loops.storage_rewrite import storage_rewrite
from compiler.passes.loops.unify_thread_binding import unify_thread_binding
from compiler.passes.loops.unroll_loop import unroll_loop
from compiler.passes.loops.vectorize_loop import vectorize_loop
from compiler.passes.loops.verify_bounds import verify_bounds
from compiler.passes.pack_constants import pack_constants
from compiler.passes.placement.annotate_target import annotate_target
from compiler.passes.placement.compute_prim_value import compute_prim_value
from compiler.passes.placement.merge_composite import merge_composite
from compiler.passes.placement.partition_graph import partition_graph
from compiler.passes.placement.plan_devices import plan_devices
from compiler.passes.placement.run_codegen import run_codegen
from compiler.passes.plan_memory import plan_memory
from compiler.passes.split.annotate_device_regions import annotate_device_regions
from compiler.passes.split.lift_workspaces import lift_workspaces
from compiler.passes.split.lower_device_kernel_launch import lower_device_kernel_launch
from compiler.passes.split.lower_thread_allreduce import lower_thread_allreduce
from compiler.passes.split.make_packed_api import make_packed_api
from compiler.passes.split.serialize_threads import serialize_threads
from compiler.passes.split.split_host_device import split_host_device
from compiler.passes.split.thread_sync import thread_sync
from compiler.passes.split.verify_barriers import verify_barriers
from compiler.passes.split.verify_gpu_code import verify_gpu_code
from compiler.passes.split.verify_memory import verify_memory
from compiler.passes.verify_targets import verify_targets

PHASES: dict[str, list[Pass]] = {
    "Graph": [
        infer_type,
        inline_functions,
        simplify_inference,
        keep_channels_last,
        fold_constant,
        eliminate_common_subexpr,
        eliminate_dead_code,
    ],
    "Placement": [merge_composite, annotate_target, partition_graph, plan_devices, run_codegen, compute_prim_value],
    "Graph to loops": [legalize_ops, fuse_ops, fuse_tir, bind_target, verify_targets, verify_bounds],
    "Schedule": [apply_schedule, apply_tuning_records, apply_default_schedule, pack_constants],
    "Host program": [lower_main, plan_memory],
    "Loops": [
        lower_match_buffer,
        unify_thread_binding,
        lower_warp_memory,
        lower_cross_thread_reduction,
        lower_init_block,
        lower_opaque_block,
        plan_allocation_location,
        compact_buffer_allocation,
        flatten_buffer,
        inject_virtual_thread,
        inject_double_buffer,
        narrow_data_type,
        unroll_loop,
        simplify,
        vectorize_loop,
        storage_rewrite,
    ],
    "Threads": [verify_barriers, lower_thread_allreduce, thread_sync, lift_workspaces, serialize_threads],
    "Host/device split": [
        verify_memory,
        lower_intrin,
        eliminate_common_subexpressions,
        annotate_device_regions,
        split_host_device,
        lower_device_kernel_launch,
        verify_gpu_code,
        make_packed_api,
    ],
}

PASSES: dict[str, Pass] = {each.name: each for passes in PHASES.values() for each in passes}
