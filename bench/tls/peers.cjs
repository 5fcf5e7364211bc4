const { once } = require("node:events");
const { readFileSync } = require("node:fs");
const tls = require("node:tls");

const SIDE_BY_SIDE = 10;
const MESSAGE = Buffer.alloc(64, "m");
const PIECE = Buffer.alloc(64 * 1024, "p");

const echo = (socket) => socket.pipe(socket);

// Starts a server, and gives a function that connects to it.
async function serve(handler, ca, cert, key) {
  const options = { cert: readFileSync(cert), key: readFileSync(key), noDelay: true, allowHalfOpen: true };
  const server = tls.createServer(options, handler).listen(0, "127.0.0.1").unref();
  await once(server, "listening");
  const secureContext = tls.createSecureContext({ ca: readFileSync(ca) });
  return async () => {
    const socket = tls.connect({ host: "127.0.0.1", port: server.address().port, secureContext }).setNoDelay();
    await once(socket, "secureConnect");
    return socket;
  };
}

function roundTrips(socket, count) {
  return new Promise((resolve) => {
    let done = 0;
    socket.on("data", (bytes) => {
      if (bytes.equals(MESSAGE) && ++done < count) socket.write(MESSAGE);
      else resolve(done);
    });
    socket.write(MESSAGE);
  });
}

async function sideBySide(count, fn) {
  const shares = await Promise.all(Array.from({ length: SIDE_BY_SIDE }, () => fn(count / SIDE_BY_SIDE)));
  return shares.reduce((sum, share) => sum + share);
}

const connecting = (keepsOpen) => async (done, count, ...files) => {
  const connect = await serve(echo, ...files);
  const open = [];
  const work = await sideBySide(count, async (share) => {
    let sum = 0;
    for (let i = 0; i < share; i++) {
      const socket = await connect();
      sum += await roundTrips(socket, 1);
      if (keepsOpen) open.push(socket);
      else socket.end();
    }
    return sum;
  });
  for (const socket of open) socket.end();
  done(work);
};

require("../harness/workload.cjs")({
  handshakes: connecting(false),
  idle: connecting(true),

  async echo(done, count, ...files) {
    const connect = await serve(echo, ...files);
    done(await sideBySide(count, async (share) => {
      const socket = await connect();
      const sum = await roundTrips(socket, share);
      socket.end();
      return sum;
    }));
  },

  async bulk(done, count, ...files) {
    const connect = await serve((peer) => {
      let total = 0;
      peer.on("data", (bytes) => (total += bytes.length)).on("end", () => peer.end(String(total)));
    }, ...files);
    const socket = await connect();
    for (let i = 0; i < count; i++) if (!socket.write(PIECE)) await once(socket, "drain");
    const [total] = await once(socket.end(), "data");
    done(Number(total) / PIECE.length);
  },
});
