# `make run` builds the program and runs it. Building needs cuda.h and a libcuda to link with, but no GPU and no nvcc.
GPUCC ?= gpucc
CUDA_HOME ?= /usr/local/cuda
CFLAGS ?= -O2 -Wall
SDK_FLAGS = -I"$(CUDA_HOME)/include" -L"$(CUDA_HOME)/lib64/stubs" -L"$(CUDA_HOME)/lib/stubs"

saxpy: saxpy.c saxpy.sm_75.h
	$(CC) $(CFLAGS) $(SDK_FLAGS) $< $(LDFLAGS) -lcuda -o $@

# PTX for sm_75 runs on every later chip.
saxpy.sm_75.h: ../saxpy.mlir
	$(GPUCC) compile $< -t sm_75 --emit header

.PHONY: run clean
run: saxpy
	./saxpy

clean:
	rm -f saxpy saxpy.sm_75.h
