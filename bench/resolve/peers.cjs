const dns = require("node:dns");

let started = 0;
let found = 0;
const nextName = () => `${++started}.any.tide.test`;

function resolverOf(api, server) {
  const resolver = new api.Resolver();
  resolver.setServers([server]);
  return resolver;
}

const withPromises = (width) => async (done, count, server) => {
  const resolver = resolverOf(dns.promises, server);
  async function askInTurn() {
    while (started < count) {
      const addresses = await resolver.resolve4(nextName());
      found += addresses.length;
    }
  }
  await Promise.all(Array.from({ length: width }, askInTurn));
  done(found);
};

const withCallbacks = (width) => (done, count, server) => {
  const resolver = resolverOf(dns, server);
  function onAnswer(error, addresses) {
    if (error) throw error;
    found += addresses.length;
    if (started < count) resolver.resolve4(nextName(), onAnswer);
    if (found === count) done(found);
  }
  for (let i = 0; i < width; i++) resolver.resolve4(nextName(), onAnswer);
};

require("../harness/workload.cjs")({
  tasks_64: withPromises(64),
  callbacks_64: withCallbacks(64),
  top_level: withPromises(1),
});
