// As workload.lua, but a workload is called with (done, count, ...arguments), and passes `done` how much work it saw.
const { readFileSync } = require("node:fs");

module.exports = (workloads) => {
  const [name, count, ...rest] = process.argv.slice(2);
  const start = performance.now();
  const done = (work) => {
    const ms = performance.now() - start;
    const peak = readFileSync("/proc/self/status", "utf8").match(/VmHWM:\s*(\d+)/)[1];
    console.log(`work=${work} ms=${ms} peak_kb=${peak}`);
  };
  workloads[name](done, Number(count), ...rest);
};
