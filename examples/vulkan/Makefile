# `make run` builds the program and runs it. It needs Vulkan's headers and loader, as in Debian's libvulkan-dev.
# If they are not where the C compiler looks, set VULKAN_SDK to the folder that has their include/ and lib/.
GPUCC ?= gpucc
CFLAGS ?= -O2 -Wall
SDK_FLAGS = $(if $(VULKAN_SDK),-I"$(VULKAN_SDK)/include" -L"$(VULKAN_SDK)/lib" -Xlinker -rpath="$(VULKAN_SDK)/lib")

saxpy: saxpy.c saxpy.vulkan1.2.h
	$(CC) $(CFLAGS) $(SDK_FLAGS) $< $(LDFLAGS) -lvulkan -o $@

saxpy.vulkan1.2.h: ../saxpy.mlir
	$(GPUCC) compile $< -t vulkan1.2 --emit header

.PHONY: run clean
run: saxpy
	./saxpy

clean:
	rm -f saxpy saxpy.vulkan1.2.h
