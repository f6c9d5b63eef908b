// The instructions behind the ops of nvgpu, nvvm, amdgpu and rocdl, for simt.c.

// An asynchronous copy moves its data as late as it may: in the wait.

enum { MOST_COPIES = 256 };
static struct copies {
  unsigned count, groups;
  struct copy {
    char *to;
    const char *from;
    unsigned size, read, group;
  } list[MOST_COPIES];
} under_way[MAX_THREADS];

static void start_copy(char *to, const char *from, unsigned size, unsigned read) {
  struct copies *own = under_way + (self - threads);
  if (own->count == MOST_COPIES) LACKS("room for so many copies");
  if ((uintptr_t)to % size || (read && (uintptr_t)from % size)) FAIL("a misaligned copy of %u bytes", size);
  if (read > size) FAIL("a copy that reads %u bytes of %u", read, size);
  own->list[own->count++] = (struct copy){to, from, size, read, own->groups};
}

#define COPY(cache, size)                                                                                              \
  void nvvm_cp_async_##cache##_shared_global_##size(char *to, char *from) { start_copy(to, from, size, size); }        \
  void nvvm_cp_async_##cache##_shared_global_##size##_s(char *to, char *from, unsigned read) {                         \
    start_copy(to, from, size, read);                                                                                  \
  }
COPY(ca, 4)
COPY(ca, 8)
COPY(ca, 16)
COPY(cg, 16)

void nvvm_cp_async_commit_group(void) { under_way[self - threads].groups++; }

void nvvm_cp_async_wait_group(unsigned latest) {
  struct copies *own = under_way + (self - threads);
  unsigned left = 0;
  for (struct copy *c = own->list; c < own->list + own->count; c++)
    if (c->group + latest < own->groups)
      memcpy(memset(c->to, 0, c->size), c->from, c->read);
    else
      own->list[left++] = *c;
  own->count = left;
}
