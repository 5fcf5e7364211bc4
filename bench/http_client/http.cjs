const { readFileSync } = require("node:fs");

require("./workloads.cjs")((url, caPath) => {
  const http = require(caPath ? "node:https" : "node:http");
  const agent = new http.Agent({ keepAlive: true, ca: caPath && readFileSync(caPath) });
  return (callback) =>
    http.get(url, { agent }, (response) => {
      const pieces = [];
      response.on("data", (piece) => pieces.push(piece));
      response.on("end", () => callback(Buffer.concat(pieces).length));
    });
});
