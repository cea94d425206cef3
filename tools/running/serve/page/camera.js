// The browser's camera as small raw frames. They are never encoded: a video codec would remove most of the pulse.

const LONGEST_SIDE = 320;
const SHORTEST_STEP = 1 / 45;
const QUEUED_FRAMES = 15;
const TIME_BYTES = 8;
const TROUBLES = {
  NotAllowedError: "The camera was not allowed. Allow it for this page in the browser, and try again.",
  NotFoundError: "This device has no camera.",
  NotReadableError: "The camera is in use by another program.",
};

export class Camera {
  /** Ask for the camera and show it in `video`. The error's message is for the visitor. */
  static async open(video) {
    if (!navigator.mediaDevices) throw new Error("A browser gives its camera only to localhost or to an HTTPS page.");
    const wanted = { facingMode: "user", width: 2 * LONGEST_SIDE, height: 1.5 * LONGEST_SIDE, frameRate: 30 };
    video.srcObject = await navigator.mediaDevices.getUserMedia({ video: wanted }).catch((error) => {
      throw new Error(TROUBLES[error.name] ?? `The camera did not open: ${error.message}`);
    });
    await video.play();
    return new Camera(video);
  }

  #video;
  #size;
  #step;
  #frames = [];
  #last = -Infinity;
  #turned = false;

  constructor(video) {
    this.#video = video;
    this.#size = [video.videoWidth, video.videoHeight];
    this.#step = Math.ceil(Math.max(...this.#size) / LONGEST_SIDE);
    [this.width, this.height] = this.#size.map((side) => Math.floor(side / this.#step));
  }

  /** Keep the newest frames, up to `maxBytes`, for `take`, until the camera is closed. */
  async record(maxBytes) {
    const pictures = "MediaStreamTrackProcessor" in window ? captured(this.#video) : shown(this.#video);
    for await (const { time, size, rgba } of pictures) {
      this.#turned = `${size}` !== `${this.#size}`;
      if (this.#turned) return;
      if (time - this.#last < SHORTEST_STEP) continue;
      this.#last = time;
      const frame = this.#reduced(time, await rgba());
      if (this.#frames.push(frame) * frame.length > maxBytes) this.#frames.shift();
    }
  }

  /** The frames since the last call, end to end: each a little-endian float64 of seconds, then RGB. */
  take() {
    return new Blob(this.#frames.splice(0));
  }

  /** Whether it was unplugged, or the phone was turned. */
  get lost() {
    return this.#turned || this.#video.srcObject?.active === false;
  }

  close() {
    this.#video.srcObject?.getTracks().forEach((track) => track.stop());
    this.#video.srcObject = null;
  }

  /** Whole blocks are averaged, so that every pixel counts against the sensor's noise. */
  #reduced(time, rgba) {
    const [step, stride, count] = [this.#step, 4 * this.#size[0], this.#step ** 2];
    const frame = new Uint8ClampedArray(TIME_BYTES + 3 * this.width * this.height);
    new DataView(frame.buffer).setFloat64(0, time, true);
    for (let y = 0, to = TIME_BYTES; y < this.height; y++) {
      for (let x = 0; x < this.width; x++, to += 3) {
        let red = 0, green = 0, blue = 0;
        for (let row = 0, start = step * (y * stride + 4 * x); row < step; row++, start += stride) {
          for (let from = start; from < start + 4 * step; from += 4) {
            red += rgba[from];
            green += rgba[from + 1];
            blue += rgba[from + 2];
          }
        }
        frame[to] = red / count;
        frame[to + 1] = green / count;
        frame[to + 2] = blue / count;
      }
    }
    return frame;
  }
}

/** Every frame of the camera, also while the page is busy or hidden. Only some browsers can. */
async function* captured(video) {
  const [track] = video.srcObject.getVideoTracks();
  let buffer = new Uint8Array();
  for await (const frame of new MediaStreamTrackProcessor({ track, maxBufferSize: QUEUED_FRAMES }).readable) {
    const { width, height } = frame.visibleRect;
    if (frame.rotation || frame.flip || width !== video.videoWidth) {
      frame.close();
      break;
    }
    if (buffer.length !== 4 * width * height) buffer = new Uint8Array(4 * width * height);
    const rgba = () => frame.copyTo(buffer, { format: "RGBA" }).then(() => buffer);
    try {
      yield { time: frame.timestamp / 1e6, size: [width, height], rgba };
    } finally {
      frame.close();
    }
  }
  // A phone's frames lie sideways, and only the video element turns them.
  if (track.readyState === "live") yield* shown(video);
}

/** The frames that the page gets to show. */
async function* shown(video) {
  const size = [video.videoWidth, video.videoHeight];
  const context = new OffscreenCanvas(...size).getContext("2d", { willReadFrequently: true });
  const rgba = () => {
    context.drawImage(video, 0, 0);
    return context.getImageData(0, 0, ...size).data;
  };
  for (const stream = video.srcObject; video.srcObject === stream; ) {
    const { captureTime, mediaTime } = await new Promise((next) => video.requestVideoFrameCallback((_, about) => next(about)));
    yield { time: captureTime === undefined ? mediaTime : captureTime / 1000, size: [video.videoWidth, video.videoHeight], rgba };
  }
}
