// `getterOf(url, caPath)` gives a function that fetches the page and calls back with the length of its body.
module.exports = (getterOf) => {
  function run(width, done, count, get) {
    let started = 0;
    let ended = 0;
    let whole = 0;
    function next() {
      if (started++ >= count) return;
      get((length) => {
        if (length === 1024) whole++;
        if (++ended === count) done(whole);
        next();
      });
    }
    for (let i = 0; i < width; i++) next();
  }
  const plain = (width) => (done, count, url) => run(width, done, count, getterOf(url));
  require("../harness/workload.cjs")({
    tasks: plain(50),
    callbacks: plain(50),
    top_level: plain(1),
    secure: (done, count, _, url, caPath) => run(50, done, count, getterOf(url, caPath)),
  });
};
