"""Usage: smtp.py OPTIONS_JSON LOG

Runs aiosmtpd on a free loopback port, which it prints. Each connection, login and message becomes a line of JSON in
LOG before the client is answered. smtp.lua describes the options and the records.
"""
import asyncio
import base64
import email
import email.header
import email.policy
import json
import logging
import re
import ssl
import sys

from aiosmtpd.smtp import SMTP, AuthResult

options = json.loads(sys.argv[1])
log = open(sys.argv[2], "a", encoding="utf-8")
MECHANISMS = {"PLAIN", "LOGIN", "XOAUTH2"}


def repaired(text):
    """Python keeps the raw UTF-8 of a header as surrogates."""
    return text.encode("utf-8", "surrogateescape").decode("utf-8")


def record(kind, **fields):
    fields = {name: value for name, value in fields.items() if value is not None}
    print(repaired(json.dumps({"kind": kind, **fields}, ensure_ascii=False)), file=log, flush=True)


def mailboxes(message, name):
    """email.policy leaves a blank between a name's encoded words, against RFC 2047; email.header does not."""
    if name not in message:
        return None
    source = next(value for key, value in message.raw_items() if key.lower() == name)
    runs = iter(re.findall(r'"(?:[^"\\]|\\.)*"|<[^>]*>|((?:=\?[^?\s]+\?[BbQq]\?[^?\s]*\?=\s*)+)', source))
    encoded = (run for run in runs if run)
    found = []
    for mailbox, is_encoded in zip(message[name].addresses, encoded_flags(message[name])):
        text = mailbox.display_name
        if is_encoded:
            text = str(email.header.make_header(email.header.decode_header(next(encoded).strip())))
        found.append({"address": mailbox.addr_spec, **({"name": text} if text else {})})
    return found


def encoded_flags(header):
    def has_encoded_word(token):
        return token.token_type == "encoded-word" or isinstance(token, list) and any(map(has_encoded_word, token))

    return [has_encoded_word(mailbox) for mailbox in header._parse_tree.all_mailboxes]


def body(message, subtype):
    part = message.get_body((subtype,))
    return None if part is None else part.get_content().replace("\r\n", "\n")


def attachment(part):
    return {
        "filename": part["content-disposition"].params["filename"],
        "content_type": part.get_content_type(),
        "charset": part.get_content_charset(""),
        "hex": part.get_payload(decode=True).hex(),
    }


def read_back(raw):
    message = email.message_from_bytes(raw, policy=email.policy.default)
    headers = {}
    for name, value in message.items():
        headers.setdefault(name.lower(), []).append(str(value))
    defects = [defect for part in message.walk() for defect in part.defects]
    defects += [defect for part in message.walk() for value in part.values() for defect in value.defects]
    return {
        **{name.replace("-", "_"): mailboxes(message, name) for name in ("from", "to", "cc", "reply-to")},
        "raw": raw.decode("utf-8"),
        "headers": headers,
        "subject": headers.get("subject", [None])[0],
        "time": message["date"].datetime.timestamp() * 1000,
        "types": [part.get_content_type() for part in message.walk()],
        "text": body(message, "plain"),
        "html": body(message, "html"),
        "attachments": [attachment(part) for part in message.walk() if part.is_attachment()],
        "defects": [repr(defect) for defect in defects],
    }


def refusal(key):
    replies = options.get("refuse", {}).get(key)
    return replies if isinstance(replies, str) else replies and replies.pop(0) or None


def is_secure(server):
    return server.transport.get_extra_info("ssl_object") is not None


def log_in(server, mechanism, user, secret):
    record("login", mechanism=mechanism, user=user, secret=secret, tls=is_secure(server))
    is_right = [user, secret] == [options.get("user"), options.get("secret")]
    return AuthResult(success=is_right, handled=False)


def authenticate(server, session, envelope, mechanism, given):
    return log_in(server, mechanism, given.login.decode(), given.password.decode())


class Handler:
    async def auth_XOAUTH2(self, server, words):
        response = base64.b64decode(words[1]) if words[1:] else await server.challenge_auth("")
        given = re.fullmatch("user=(.*)\1auth=Bearer (.*)\1\1", response.decode())
        result = log_in(server, "XOAUTH2", *given.groups())
        if not result.success:
            await server.challenge_auth('{"status":"401"}')
        return result

    async def handle_MAIL(self, server, session, envelope, address, parameters):
        reply = refusal(address)
        if not reply:
            envelope.mail_from = address
        return reply or "250 OK"

    async def handle_RCPT(self, server, session, envelope, address, parameters):
        reply = refusal(address)
        if not reply:
            envelope.rcpt_tos.append(address)
        return reply or "250 OK"

    async def handle_DATA(self, server, session, envelope):
        await asyncio.sleep(options.get("delay", 0) / 1000)
        reply = refusal("DATA")
        if not reply:
            record("message", sender=envelope.mail_from, recipients=envelope.rcpt_tos, tls=is_secure(server),
                   smtputf8=envelope.smtp_utf8, **read_back(envelope.original_content))
        return reply or "250 OK"


async def serve():
    context = None
    if "tls" in options:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(options["certificate"]["cert"], options["certificate"]["key"])
    offered = set(options.get("mechanisms", MECHANISMS)) if "user" in options else set()

    def connect():
        record("connection")
        return SMTP(
            Handler(), hostname="localhost", enable_SMTPUTF8=options.get("smtputf8", False),
            tls_context=context if options.get("tls") == "starttls" else None, authenticator=authenticate,
            auth_required=bool(offered), auth_require_tls=False, auth_exclude_mechanism=MECHANISMS - offered)

    implicit = context if options.get("tls") == "implicit" else None
    server = await asyncio.get_running_loop().create_server(connect, "127.0.0.1", 0, ssl=implicit)
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()


logging.captureWarnings(True)
logging.disable()
asyncio.run(serve())
