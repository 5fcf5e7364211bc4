const { EventEmitter } = require("node:events");

const sleep = globalThis.Bun?.sleep ?? ((ms) => new Promise((resolve) => setTimeout(resolve, ms)));

const chain = (schedule) => (done, count) => {
  let ran = 0;
  const step = () => (++ran < count ? schedule(step) : done(ran));
  schedule(step);
};

require("../harness/workload.cjs")({
  timers(done, count) {
    let fired = 0;
    const onTimer = () => ++fired === count && done(fired);
    for (let i = 1; i <= count; i++) setTimeout(onTimer, 1 + (i % 10));
  },

  cancelled_timers(done, count) {
    const timers = [];
    const fail = () => process.exit(1);
    for (let i = 1; i <= count; i++) timers.push(setTimeout(fail, 1 + (i % 10)));
    for (const timer of timers) clearTimeout(timer);
    done(timers.length);
  },

  sleeping_tasks(done, count) {
    let sleeps = 0;
    let running = count;
    async function sleeper() {
      for (let i = 0; i < 5; i++) {
        await sleep(1);
        sleeps++;
      }
      if (--running === 0) done(sleeps);
    }
    for (let i = 0; i < count; i++) sleeper();
  },

  immediates(done, count) {
    let ran = 0;
    const onImmediate = () => ++ran === count && done(ran);
    for (let i = 0; i < count; i++) setImmediate(onImmediate);
  },

  immediate_chain: chain(setImmediate),
  tick_chain: chain(process.nextTick),

  async awaits(done, count) {
    const promise = Promise.resolve(1);
    let sum = 0;
    for (let i = 0; i < count; i++) sum += await promise;
    done(sum);
  },

  emits(done, count) {
    const emitter = new EventEmitter();
    let sum = 0;
    emitter.on("data", (value) => {
      sum += value;
    });
    for (let i = 0; i < count; i++) emitter.emit("data", 1);
    done(sum);
  },
});
