"""SPIR-V once it is made. Its registers are the driver's to choose, so there is nothing to measure."""

from gpucc.backends.formats import Format, Reflection
from gpucc.options import Options


def _describe(binary: bytes, reflection: Reflection, options: Options) -> str:
    minor, major = binary[5:7]
    extensions = [name for name in reflection["requires"] if name.startswith("SPV_")]
    capabilities = [name for name in reflection["requires"] if name not in extensions]
    needs = f"#spirv.vce<v{major}.{minor}, [{', '.join(capabilities)}], [{', '.join(extensions)}]>"
    api = "Vulkan" if "Shader" in capabilities else "OpenCL"
    return f"#spirv.target_env<{needs}, api={api}, #spirv.resource_limits<>>, bin"


FORMAT = Format(_describe)
