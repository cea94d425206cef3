/* Preloaded into a process, this plays a USB camera at /dev/video987 for FFmpeg's own Video4Linux code.
 * It gives 64x48 YUYV at 30 frames a second, whose first byte counts them, and is unplugged while the file named by
 * UNPLUGGED exists. Unmapped buffers lose all access and are never reused, so any late read of one crashes. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <linux/videodev2.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { WIDTH = 64, HEIGHT = 48, BYTES = WIDTH * HEIGHT * 2, BUFFERS = 32 };
static int device = -1, queued[BUFFERS], count;
static unsigned char *buffers[BUFFERS];

static int fail(int cause) { errno = cause; return -1; }
static int unplugged(void) { return access(getenv("UNPLUGGED"), F_OK) == 0; }

int open64(const char *path, int flags, ...) {
    va_list rest;
    va_start(rest, flags);
    int mode = va_arg(rest, int);
    va_end(rest);
    if (strcmp(path, "/dev/video987")) return syscall(SYS_openat, AT_FDCWD, path, flags, mode);
    if (unplugged()) return fail(ENOENT);
    memset(queued, 0, sizeof queued);
    return device = syscall(SYS_openat, AT_FDCWD, "/dev/zero", O_RDWR, 0);
}
int open(const char *, int, ...) __attribute__((alias("open64")));

void *mmap64(void *at, size_t size, int access, int flags, int fd, off64_t offset) {
    if (fd < 0 || fd != device) return (void *)syscall(SYS_mmap, at, size, access, flags, fd, offset);
    return buffers[offset] = (void *)syscall(SYS_mmap, 0, size, access, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0L);
}
void *mmap(void *, size_t, int, int, int, off_t) __attribute__((alias("mmap64")));

int munmap(void *at, size_t size) {
    if (size != BYTES) return syscall(SYS_munmap, at, size);
    device = -1;
    return mprotect(at, size, PROT_NONE);
}

static int next_frame(struct v4l2_buffer *buffer) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    usleep(33333 - now.tv_nsec / 1000 % 33333);
    if (unplugged()) return fail(ENODEV);
    for (buffer->index = 0; !queued[buffer->index];)
        if (++buffer->index == BUFFERS) return fail(EINVAL);
    queued[buffer->index] = 0;
    memset(buffers[buffer->index], 128, BYTES);
    buffers[buffer->index][0] = count++;
    clock_gettime(CLOCK_MONOTONIC, &now);
    buffer->bytesused = BYTES;
    buffer->timestamp = (struct timeval){now.tv_sec, now.tv_nsec / 1000};
    return 0;
}

int ioctl(int fd, unsigned long request, ...) {
    va_list rest;
    va_start(rest, request);
    void *data = va_arg(rest, void *);
    va_end(rest);
    if (fd != device || _IOC_TYPE(request) != 'V') return syscall(SYS_ioctl, fd, request, data);
    struct v4l2_buffer *buffer = data;
    switch ((unsigned)request) {
    case VIDIOC_QUERYCAP:
        ((struct v4l2_capability *)data)->capabilities = V4L2_CAP_VIDEO_CAPTURE | V4L2_CAP_STREAMING;
        return 0;
    case VIDIOC_G_FMT:
    case VIDIOC_S_FMT:
        ((struct v4l2_format *)data)->fmt.pix = (struct v4l2_pix_format){WIDTH, HEIGHT, V4L2_PIX_FMT_YUYV};
        return 0;
    case VIDIOC_G_PARM:
        ((struct v4l2_streamparm *)data)->parm.capture.timeperframe = (struct v4l2_fract){1, 30};
        return 0;
    case VIDIOC_REQBUFS:
        ((struct v4l2_requestbuffers *)data)->count = BUFFERS;
        return 0;
    case VIDIOC_QUERYBUF:
        buffer->length = BYTES, buffer->m.offset = buffer->index;
        return 0;
    case VIDIOC_QBUF:
        queued[buffer->index] = 1;
        return 0;
    case VIDIOC_DQBUF:
        return next_frame(buffer);
    case VIDIOC_G_INPUT:
        *(int *)data = 0;
        return 0;
    case VIDIOC_ENUMINPUT:
    case VIDIOC_STREAMON:
    case VIDIOC_STREAMOFF:
        return 0;
    }
    return fail(ENOTTY);
}
