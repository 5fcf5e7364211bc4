const dns = require("node:dns");
const fs = require("node:fs");

const [folder, files] = process.argv.slice(4);
const paths = Array.from({ length: Number(files) }, (_, i) => `${folder}/${i + 1}.txt`);

const withCallbacks = (width, call, list, sizeOf) => (done, count) => {
  let started = 0;
  let finished = 0;
  let work = 0;
  const startNext = () => started < count && call(list[++started % list.length], onResult);
  function onResult(error, result) {
    if (error) throw error;
    work += sizeOf(result);
    if (++finished === count) done(work);
    startNext();
  }
  for (let i = 0; i < width; i++) startNext();
};

const withPromises = (width, call, list, sizeOf) => async (done, count) => {
  let started = 0;
  let work = 0;
  async function takeTurns() {
    while (started < count) {
      const size = sizeOf(await call(list[++started % list.length]));
      work += size;
    }
  }
  await Promise.all(Array.from({ length: width }, takeTurns));
  done(work);
};

const lengthOf = (bytes) => bytes.length;
const sizeOfStat = (stat) => stat.size;
const oneIfFound = (address) => (address.length > 0 ? 1 : 0);

// Each runtime gets whichever of its interfaces is fastest at the job.
const { Bun, Deno } = globalThis;
const readFile = Deno?.readFile ?? fs.promises.readFile;
const stat = Deno?.stat ?? fs.promises.stat;

require("../harness/workload.cjs")({
  read_64: Bun || Deno ? withPromises(64, readFile, paths, lengthOf) : withCallbacks(64, fs.readFile, paths, lengthOf),
  read_1: withPromises(1, readFile, paths, lengthOf),
  stat_64: Bun || Deno ? withPromises(64, stat, paths, sizeOfStat) : withCallbacks(64, fs.stat, paths, sizeOfStat),
  lookup_64: Bun
    ? withPromises(64, (host) => Bun.dns.lookup(host), ["localhost"], oneIfFound)
    : withCallbacks(64, dns.lookup, ["localhost"], oneIfFound),
});
