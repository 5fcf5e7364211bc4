const { readFileSync } = require("node:fs");

require("./workloads.cjs")((url, caPath) => {
  const ca = caPath && readFileSync(caPath, "utf8");
  if (ca && !process.versions.bun) require("node:tls").setDefaultCACertificates([ca]);
  const options = ca ? { tls: { ca } } : undefined;
  return async (callback) => callback((await (await fetch(url, options)).arrayBuffer()).byteLength);
});
