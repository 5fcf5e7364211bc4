const execFile = require("node:util").promisify(require("node:child_process").execFile);

const ECHO = ["echo", "hello"];
const MEGABYTE = 1 << 20;

// It is filled before the timing starts.
const megabytes = process.argv[2] === "large_heap" ? 500 : 0;
globalThis.heap = Array.from({ length: megabytes }, () => Buffer.alloc(MEGABYTE, "x"));

async function runAll([command, ...args], count, width) {
  let started = 0;
  let work = 0;
  async function takeTurns() {
    while (started++ < count) {
      const { stdout } = await execFile(command, args, { encoding: "buffer", maxBuffer: Infinity });
      work += stdout.length;
    }
  }
  await Promise.all(Array.from({ length: width }, takeTurns));
  return work;
}

require("../harness/workload.cjs")({
  run_1: (done, count) => runAll(ECHO, count, 1).then(done),
  run_64: (done, count) => runAll(ECHO, count, 64).then(done),
  large_output: (done, count) => runAll(["head", "-c", `${count * MEGABYTE}`, "/dev/zero"], 1, 1).then(done),
  large_heap: (done, count) => runAll(ECHO, count, 1).then(done),
});
