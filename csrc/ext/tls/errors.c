#include "ext/tls/errors.h"

#include <openssl/err.h>

static void mark_final(lua_State *L) {
  lua_pushboolean(L, false);
  lua_setfield(L, -2, "retryable");
}

static const char *verdict_text(long verdict) {
  switch (verdict) {
  case X509_V_ERR_DEPTH_ZERO_SELF_SIGNED_CERT: return "it is self-signed";
  case X509_V_ERR_CERT_HAS_EXPIRED: return "it has expired, or its issuer's has";
  case X509_V_ERR_HOSTNAME_MISMATCH:
  case X509_V_ERR_IP_ADDRESS_MISMATCH: return "it is for the wrong name";
  case X509_V_ERR_SELF_SIGNED_CERT_IN_CHAIN:
  case X509_V_ERR_UNABLE_TO_GET_ISSUER_CERT:
  case X509_V_ERR_UNABLE_TO_GET_ISSUER_CERT_LOCALLY:
  case X509_V_ERR_UNABLE_TO_VERIFY_LEAF_SIGNATURE: return "it has an unknown issuer";
  default: return X509_verify_cert_error_string(verdict);
  }
}

/* Gives false if the failure is not about a certificate. */
static bool push_certificate_error(lua_State *L, const SSL *ssl, int reason, const char *name) {
  switch (reason) {
  case SSL_R_CERTIFICATE_VERIFY_FAILED:
    core->error_push(L, "ECERT", "the certificate of %s was refused: %s",
                     name ? name : "the client", verdict_text(SSL_get_verify_result(ssl)));
    return true;
  case SSL_R_PEER_DID_NOT_RETURN_A_CERTIFICATE:
    core->error_push(L, "ECERT", "the client sent no certificate");
    return true;
  case SSL_R_TLSV13_ALERT_CERTIFICATE_REQUIRED:
  case SSL_R_TLSV1_ALERT_UNKNOWN_CA:
  case SSL_R_SSLV3_ALERT_BAD_CERTIFICATE:
  case SSL_R_SSLV3_ALERT_CERTIFICATE_EXPIRED:
  case SSL_R_SSLV3_ALERT_CERTIFICATE_REVOKED:
  case SSL_R_SSLV3_ALERT_CERTIFICATE_UNKNOWN:
  case SSL_R_SSLV3_ALERT_UNSUPPORTED_CERTIFICATE:
    core->error_push(L, "ECERT", "the peer wants another certificate from this side: %s",
                     SSL_alert_desc_string_long(reason - SSL_AD_REASON_OFFSET));
    return true;
  default: return false;
  }
}

static const char *protocol_text(unsigned long error, int reason) {
  if (reason == SSL_R_WRONG_VERSION_NUMBER || reason == SSL_R_HTTP_REQUEST)
    return "the peer sent bytes that are not TLS";
  const char *text = ERR_reason_error_string(error);
  return text ? text : "protocol error";
}

void errors_push_session(lua_State *L, const SSL *ssl, unsigned long error, const char *name) {
  int reason = ERR_GET_LIB(error) == ERR_LIB_SSL ? ERR_GET_REASON(error) : 0;
  if (push_certificate_error(L, ssl, reason, name))
    mark_final(L);
  else
    core->error_push(L, "EPROTO", "TLS failed: %s", protocol_text(error, reason));
  core->error_set_field(L, "host", name);
}

void errors_push_load(lua_State *L, const LoadFailure *failure) {
  if (failure->status < 0)
    core->error_push_system(L, failure->status, "open", failure->path, NULL);
  else if (failure->path)
    core->error_push(L, "ECERT", "cannot use the %s file '%s': %s", failure->role, failure->path,
                     failure->problem);
  else
    core->error_push(L, "EPROTO", "cannot set up TLS: %s", failure->problem);
  core->error_set_field(L, "path", failure->path);
  bool is_shortage =
      failure->status == UV_EMFILE || failure->status == UV_ENFILE || failure->status == UV_ENOMEM;
  if (!is_shortage) mark_final(L);
}
