const net = require("node:net");
const nodemailer = require("nodemailer");

const HTML = '<tr><td class="name">Widget, blue</td><td class="price">19.99</td></tr>\n'.repeat(280);
const FILE = Buffer.from("\x00\x01\xfe\xff report".repeat(95000), "latin1");

const short = (n) => ({ from: "Shop <shop@example.com>", to: "ann@example.com", subject: `Order ${n}`, text: "On its way." });

const rich = (n) => ({
  from: "Shop <shop@example.com>",
  to: "Zoë <zoe@example.com>, bob@example.com",
  bcc: "log@example.com",
  subject: `Grüße zur Bestellung ${n}`,
  text: "Vielen Dank für Ihre Bestellung.\n".repeat(30),
  html: HTML,
});

const attached = (n) => ({ ...short(n), attachments: [{ filename: "report.pdf", content: FILE }] });

// Its best settings: no reconnecting after 100 messages, and sockets on which small writes never wait for an ACK.
const pool = (maxConnections, port) =>
  nodemailer.createTransport({
    pool: true,
    host: "127.0.0.1",
    port,
    maxConnections,
    maxMessages: Infinity,
    getSocket(_, callback) {
      const connection = net.connect({ host: "127.0.0.1", port, noDelay: true }, () => callback(null, { connection }));
    },
  });

const sending = (connections, make) => async (done, count, port) => {
  const transport = pool(connections, Number(port));
  let started = 0;
  let work = 0;
  async function takeTurns() {
    while (started < count) {
      if ((await transport.sendMail(make(++started))).messageId) work++;
    }
  }
  await Promise.all(Array.from({ length: connections }, takeTurns));
  transport.close();
  done(work);
};

require("../harness/workload.cjs")({
  short_1: sending(1, short),
  short_5: sending(5, short),
  rich: sending(5, rich),
  attached: sending(5, attached),
});
