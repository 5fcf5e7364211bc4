const Piscina = require("piscina");

const pool = new Piscina({ filename: `${__dirname}/echo.cjs`, minThreads: 2, maxThreads: 2 });
const records = Array.from({ length: 200 }, (_, i) => ({ id: i + 1, name: `record ${i + 1}`, score: (i + 1) / 4 }));

const atATime = (width, call) => async (done, count) => {
  let started = 0;
  let work = 0;
  async function takeTurns() {
    while (started++ < count) {
      const answer = await call();
      work += answer;
    }
  }
  await Promise.all(Array.from({ length: width }, takeTurns));
  done(work);
};

const sendNumber = () => pool.run(1);

atATime(64, sendNumber)(() => {
  require("../harness/workload.cjs")({
    numbers_1: atATime(1, sendNumber),
    numbers_64: atATime(64, sendNumber),
    records_1: atATime(1, async () => (await pool.run(records))[199].id / 200),
  });
}, 1000);
