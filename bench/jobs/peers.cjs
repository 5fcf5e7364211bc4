const pMap = require("p-map").default;

const READY = Promise.resolve();
const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

// Gives how many of the results are right.
async function map(count, concurrency, job) {
  const items = [];
  for (let i = 1; i <= count; i++) items.push(i);
  const results = await pMap(items, job, { concurrency });
  let right = 0;
  for (let i = 1; i <= count; i++) if (results[i - 1] === 2 * i) right++;
  return right;
}

async function awaitAndDouble(item) {
  await READY;
  return 2 * item;
}

async function sleepAndDouble(item) {
  await sleep(1);
  return 2 * item;
}

require("../harness/workload.cjs")({
  returning: (done, count) => map(count, 16, (item) => 2 * item).then(done),
  awaiting: (done, count) => map(count, 16, awaitAndDouble).then(done),
  sleeping: (done, count) => map(count, 10000, sleepAndDouble).then(done),

  async small(done, count) {
    let right = 0;
    for (let i = 0; i < count; i++) right += await map(10, 4, awaitAndDouble);
    done(right);
  },
});
