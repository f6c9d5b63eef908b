/* Runs ../saxpy.mlir on the best Vulkan device, and checks the result. */
#include <stdio.h>
#include <stdlib.h>
#include <vulkan/vulkan.h>

#include "saxpy.vulkan1.2.h"

#define KERNEL(name) saxpy_vulkan1_2_saxpy_##name
#define TYPE(name) .sType = VK_STRUCTURE_TYPE_##name
#define CHECK(call) check(call, #call)

enum { COUNT = 1000, BLOCK = 128, MOST = 32 /* devices, or queue families */ };

typedef struct {
  VkPhysicalDevice physical;
  VkPhysicalDeviceProperties properties;
  uint32_t family; /* of a queue that computes */
  VkDevice device;
} Gpu;

typedef struct {
  VkDescriptorBufferInfo range;
  VkDeviceMemory memory;
  float *data;
} Buffer;

typedef struct {
  VkDescriptorSetLayout set_layout;
  VkPipelineLayout layout;
  VkPipeline handle;
} Pipeline;

static void check(VkResult result, const char *call) {
  if (result >= VK_SUCCESS) return;
  fprintf(stderr, "%s gave %d\n", call, (int)result);
  exit(1);
}

static int rank(const VkPhysicalDeviceProperties *properties) {
  if (properties->apiVersion < VK_API_VERSION_1_2) return 0;
  switch (properties->deviceType) {
  case VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU: return 4;
  case VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU: return 3;
  case VK_PHYSICAL_DEVICE_TYPE_VIRTUAL_GPU: return 2;
  default: return 1;
  }
}

static Gpu open_gpu(VkInstance instance) {
  Gpu gpu = {0};
  VkPhysicalDevice all[MOST];
  uint32_t count = MOST;
  CHECK(vkEnumeratePhysicalDevices(instance, &count, all));
  for (uint32_t i = 0; i < count; i++) {
    VkPhysicalDeviceProperties properties;
    VkQueueFamilyProperties families[MOST];
    uint32_t family_count = MOST;
    vkGetPhysicalDeviceProperties(all[i], &properties);
    vkGetPhysicalDeviceQueueFamilyProperties(all[i], &family_count, families);
    for (uint32_t family = 0; family < family_count; family++)
      if (families[family].queueFlags & VK_QUEUE_COMPUTE_BIT && rank(&properties) > rank(&gpu.properties))
        gpu = (Gpu){all[i], properties, family, VK_NULL_HANDLE};
  }
  if (!gpu.physical) fprintf(stderr, "there is no device with Vulkan 1.2\n"), exit(1);

  /* This kernel needs no feature switched on. One with f64 or i64 does: see saxpy_vulkan1_2_requires. */
  float priority = 1;
  VkDeviceQueueCreateInfo queue = {TYPE(DEVICE_QUEUE_CREATE_INFO), .queueFamilyIndex = gpu.family, .queueCount = 1,
                                   .pQueuePriorities = &priority};
  VkDeviceCreateInfo info = {TYPE(DEVICE_CREATE_INFO), .queueCreateInfoCount = 1, .pQueueCreateInfos = &queue};
  CHECK(vkCreateDevice(gpu.physical, &info, NULL, &gpu.device));
  return gpu;
}

/* In memory that the host can reach, of which Vulkan promises a type. */
static Buffer make_buffer(const Gpu *gpu, VkDeviceSize size) {
  Buffer buffer = {.range = {.range = size}};
  VkBufferCreateInfo info = {TYPE(BUFFER_CREATE_INFO), .size = size, .usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT};
  CHECK(vkCreateBuffer(gpu->device, &info, NULL, &buffer.range.buffer));

  VkMemoryRequirements needs;
  VkPhysicalDeviceMemoryProperties memory;
  VkMemoryPropertyFlags flags = VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
  vkGetBufferMemoryRequirements(gpu->device, buffer.range.buffer, &needs);
  vkGetPhysicalDeviceMemoryProperties(gpu->physical, &memory);
  uint32_t type = 0;
  while (!(needs.memoryTypeBits >> type & 1) || (memory.memoryTypes[type].propertyFlags & flags) != flags) type++;

  void *mapped;
  VkMemoryAllocateInfo allocation = {TYPE(MEMORY_ALLOCATE_INFO), .allocationSize = needs.size, .memoryTypeIndex = type};
  CHECK(vkAllocateMemory(gpu->device, &allocation, NULL, &buffer.memory));
  CHECK(vkBindBufferMemory(gpu->device, buffer.range.buffer, buffer.memory, 0));
  CHECK(vkMapMemory(gpu->device, buffer.memory, 0, size, 0, &mapped));
  buffer.data = mapped;
  return buffer;
}

static void free_buffer(const Gpu *gpu, Buffer buffer) {
  vkDestroyBuffer(gpu->device, buffer.range.buffer, NULL);
  vkFreeMemory(gpu->device, buffer.memory, NULL);
}

/* All that this needs to know of the kernel is in the header. */
static Pipeline make_pipeline(VkDevice device) {
  Pipeline pipeline;
  VkDescriptorSetLayoutBinding bindings[KERNEL(binding_count)];
  for (int i = 0; i < KERNEL(binding_count); i++)
    bindings[i] = (VkDescriptorSetLayoutBinding){KERNEL(bindings)[i], VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, 1,
                                                 VK_SHADER_STAGE_COMPUTE_BIT, NULL};
  VkDescriptorSetLayoutCreateInfo set = {TYPE(DESCRIPTOR_SET_LAYOUT_CREATE_INFO), .bindingCount = KERNEL(binding_count),
                                         .pBindings = bindings};
  CHECK(vkCreateDescriptorSetLayout(device, &set, NULL, &pipeline.set_layout));

  VkPushConstantRange push = {VK_SHADER_STAGE_COMPUTE_BIT, 0, KERNEL(push_bytes)};
  VkPipelineLayoutCreateInfo layout = {TYPE(PIPELINE_LAYOUT_CREATE_INFO), .setLayoutCount = 1,
                                       .pSetLayouts = &pipeline.set_layout, .pushConstantRangeCount = 1,
                                       .pPushConstantRanges = &push};
  CHECK(vkCreatePipelineLayout(device, &layout, NULL, &pipeline.layout));

  VkShaderModule module;
  VkShaderModuleCreateInfo code = {TYPE(SHADER_MODULE_CREATE_INFO), .codeSize = saxpy_vulkan1_2_binary_size,
                                   .pCode = saxpy_vulkan1_2_binary};
  CHECK(vkCreateShaderModule(device, &code, NULL, &module));

  /* The kernel leaves its block size open, so a specialization constant gives it. */
  uint32_t block = BLOCK;
  VkSpecializationMapEntry entry = {saxpy_vulkan1_2_block_x_id, 0, sizeof block};
  VkSpecializationInfo constants = {1, &entry, sizeof block, &block};
  VkComputePipelineCreateInfo info = {TYPE(COMPUTE_PIPELINE_CREATE_INFO), .layout = pipeline.layout,
                                      .stage = {TYPE(PIPELINE_SHADER_STAGE_CREATE_INFO),
                                                .stage = VK_SHADER_STAGE_COMPUTE_BIT, .module = module,
                                                .pName = KERNEL(name), .pSpecializationInfo = &constants}};
  CHECK(vkCreateComputePipelines(device, VK_NULL_HANDLE, 1, &info, NULL, &pipeline.handle));
  vkDestroyShaderModule(device, module, NULL);
  return pipeline;
}

static void free_pipeline(VkDevice device, Pipeline pipeline) {
  vkDestroyPipeline(device, pipeline.handle, NULL);
  vkDestroyPipelineLayout(device, pipeline.layout, NULL);
  vkDestroyDescriptorSetLayout(device, pipeline.set_layout, NULL);
}

/* Launches the kernel, and waits until the host can read what it wrote. */
static void launch(const Gpu *gpu, const Pipeline *pipeline, const KERNEL(args) *args, uint32_t blocks) {
  VkDevice device = gpu->device;
  KERNEL(params) params;
  KERNEL(fill)(&params, args);

  VkDescriptorPool pool;
  VkDescriptorPoolSize size = {VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, KERNEL(binding_count)};
  VkDescriptorPoolCreateInfo pool_info = {TYPE(DESCRIPTOR_POOL_CREATE_INFO), .maxSets = 1, .poolSizeCount = 1,
                                          .pPoolSizes = &size};
  CHECK(vkCreateDescriptorPool(device, &pool_info, NULL, &pool));
  VkDescriptorSet set;
  VkDescriptorSetAllocateInfo set_info = {TYPE(DESCRIPTOR_SET_ALLOCATE_INFO), .descriptorPool = pool,
                                          .descriptorSetCount = 1, .pSetLayouts = &pipeline->set_layout};
  CHECK(vkAllocateDescriptorSets(device, &set_info, &set));
  for (int i = 0; i < KERNEL(binding_count); i++) {
    VkWriteDescriptorSet write = {TYPE(WRITE_DESCRIPTOR_SET), .dstSet = set, .dstBinding = KERNEL(bindings)[i],
                                  .descriptorCount = 1, .descriptorType = VK_DESCRIPTOR_TYPE_STORAGE_BUFFER,
                                  .pBufferInfo = params.buffers[i]};
    vkUpdateDescriptorSets(device, 1, &write, 0, NULL);
  }

  VkCommandPool command_pool;
  VkCommandPoolCreateInfo command_pool_info = {TYPE(COMMAND_POOL_CREATE_INFO), .queueFamilyIndex = gpu->family};
  CHECK(vkCreateCommandPool(device, &command_pool_info, NULL, &command_pool));
  VkCommandBuffer commands;
  VkCommandBufferAllocateInfo commands_info = {TYPE(COMMAND_BUFFER_ALLOCATE_INFO), .commandPool = command_pool,
                                               .commandBufferCount = 1};
  CHECK(vkAllocateCommandBuffers(device, &commands_info, &commands));

  VkCommandBufferBeginInfo begin = {TYPE(COMMAND_BUFFER_BEGIN_INFO)};
  VkMemoryBarrier to_host = {TYPE(MEMORY_BARRIER), .srcAccessMask = VK_ACCESS_SHADER_WRITE_BIT,
                             .dstAccessMask = VK_ACCESS_HOST_READ_BIT};
  CHECK(vkBeginCommandBuffer(commands, &begin));
  vkCmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_COMPUTE, pipeline->handle);
  vkCmdBindDescriptorSets(commands, VK_PIPELINE_BIND_POINT_COMPUTE, pipeline->layout, 0, 1, &set, 0, NULL);
  vkCmdPushConstants(commands, pipeline->layout, VK_SHADER_STAGE_COMPUTE_BIT, 0, KERNEL(push_bytes),
                     &params.push_constants);
  vkCmdDispatch(commands, blocks, 1, 1);
  vkCmdPipelineBarrier(commands, VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT, VK_PIPELINE_STAGE_HOST_BIT, 0, 1, &to_host, 0,
                       NULL, 0, NULL);
  CHECK(vkEndCommandBuffer(commands));

  VkQueue queue;
  VkSubmitInfo submit = {TYPE(SUBMIT_INFO), .commandBufferCount = 1, .pCommandBuffers = &commands};
  vkGetDeviceQueue(device, gpu->family, 0, &queue);
  CHECK(vkQueueSubmit(queue, 1, &submit, VK_NULL_HANDLE));
  CHECK(vkQueueWaitIdle(queue));
  vkDestroyCommandPool(device, command_pool, NULL);
  vkDestroyDescriptorPool(device, pool, NULL);
}

int main(void) {
  VkInstance instance;
  VkApplicationInfo application = {TYPE(APPLICATION_INFO), .apiVersion = VK_API_VERSION_1_2};
  VkInstanceCreateInfo info = {TYPE(INSTANCE_CREATE_INFO), .pApplicationInfo = &application};
  CHECK(vkCreateInstance(&info, NULL, &instance));
  Gpu gpu = open_gpu(instance);
  Pipeline pipeline = make_pipeline(gpu.device);

  Buffer x = make_buffer(&gpu, COUNT * sizeof(float)), y = make_buffer(&gpu, COUNT * sizeof(float));
  for (int i = 0; i < COUNT; i++) x.data[i] = (float)i, y.data[i] = 1;

  KERNEL(args) args = {.a = 3, .x = {.data = &x.range, .size0 = COUNT}, .y = {.data = &y.range, .size0 = COUNT}};
  launch(&gpu, &pipeline, &args, (COUNT + BLOCK - 1) / BLOCK);

  int wrong = 0;
  for (int i = 0; i < COUNT; i++) wrong += y.data[i] != (float)(3 * i + 1);
  printf("saxpy on %s: %d of %d results are wrong\n", gpu.properties.deviceName, wrong, COUNT);

  free_buffer(&gpu, x);
  free_buffer(&gpu, y);
  free_pipeline(gpu.device, pipeline);
  vkDestroyDevice(gpu.device, NULL);
  vkDestroyInstance(instance, NULL);
  return wrong != 0;
}
