// Each runtime serves with its own fastest interface: node:http, or Bun.serve and its routes.
const { spawn } = require("node:child_process");

const [workload, count] = process.argv.slice(2);
const text = workload === "large" ? "0".repeat(65536) : "Hello, world!";

function load(port) {
  spawn(`${__dirname}/load.sh`, [workload, count, String(port)], { stdio: "inherit" }).on("exit", process.exit);
}

function sendText(request, response) {
  response.setHeader("content-type", "text/plain; charset=utf-8").end(text);
}

function sendJson(request, response) {
  const match = request.method === "GET" && /^\/users\/([^/?]+)(\?|$)/.exec(request.url);
  if (!match) return response.writeHead(404).end();
  response.setHeader("content-type", "application/json").end(JSON.stringify({ id: decodeURIComponent(match[1]) }));
}

if (globalThis.Bun) {
  const routes = { "/users/:id": { GET: (request) => Response.json({ id: request.params.id }) } };
  const handling = workload === "json" ? { routes } : { fetch: () => new Response(text) };
  load(Bun.serve({ hostname: "127.0.0.1", port: 0, ...handling }).port);
} else {
  const server = require("node:http").createServer(workload === "json" ? sendJson : sendText);
  server.listen(0, "127.0.0.1", () => load(server.address().port));
}
