const { Queue, Worker } = require("bullmq");

const AT_A_TIME = 50;
const connection = { host: "127.0.0.1", port: Number(process.argv[5]) };
const queue = new Queue(`bench-${process.pid}`, { connection, defaultJobOptions: { removeOnComplete: true } });

async function addAndWork(done, count) {
  let made = 0;
  async function addInTurn() {
    while (made < count) await queue.add("job", { number: ++made });
  }
  await Promise.all(Array.from({ length: AT_A_TIME }, addInTurn));
  let seen = 0;
  new Worker(queue.name, async () => {}, { connection, concurrency: AT_A_TIME }).on("completed", () => {
    if (++seen < count) return;
    done(seen);
    process.exit();
  });
}

queue.waitUntilReady().then(() => {
  require("../harness/workload.cjs")({ fresh_sqlite: addAndWork, fresh_redis: addAndWork });
});
