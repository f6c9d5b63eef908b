"""Of the `nvvm` dialect, gpucc checks only these attributes. The empty name lets all others pass."""

from gpucc.dialects.targets import refuse_kernel_mark, target_grammar

GRAMMARS = {"#target": target_grammar(), "": target_grammar()}
ATTRIBUTE_CHECKS = {"nvvm.kernel": refuse_kernel_mark}
