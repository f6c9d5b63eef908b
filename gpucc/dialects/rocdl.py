"""Of the `rocdl` dialect, gpucc checks only these attributes. The empty name lets all others pass."""

from gpucc.dialects.targets import refuse_kernel_mark, target_grammar

GRAMMARS = {"#target": target_grammar("abi"), "": target_grammar()}
ATTRIBUTE_CHECKS = {"rocdl.kernel": refuse_kernel_mark}
