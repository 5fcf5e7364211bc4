-- Certificates for specs, each made by the openssl command when it is first asked for.
--
--   certificates.ca           the path of the authority's certificate
--   certificates.NAME         { cert = path, key = path }, which serves as a `tls` option; the names are in RECIPES
--   certificates.make(dir)    the same in a folder of the caller's
local script = require "spec.support.script"

local LOOPBACK = "subjectAltName=DNS:localhost,IP:127.0.0.1,IP:::1"
local LEAF, AUTHORITY = "basicConstraints=CA:FALSE", "basicConstraints=critical,CA:TRUE"

-- Each lists its extensions. One with no issuer signs itself.
local RECIPES = {
  authority = { AUTHORITY },
  other_authority = { AUTHORITY },
  intermediate = { AUTHORITY, issuer = "authority" },
  good = { LEAF, LOOPBACK, issuer = "authority" },
  chained = { LEAF, LOOPBACK, issuer = "intermediate", has_chain = true },
  self_signed = { LEAF, LOOPBACK },
  expired = { LEAF, LOOPBACK, issuer = "authority", days = -1 },
  wrong_name = { LEAF, "subjectAltName=DNS:other.test", issuer = "authority" },
  unknown_issuer = { LEAF, LOOPBACK, issuer = "other_authority" },
  client = { LEAF, "extendedKeyUsage=clientAuth", issuer = "authority" },
}

local function run(command)
  local pipe = assert(io.popen(("{ %s; } 2>&1"):format(command)))
  local output = pipe:read("a")
  assert(pipe:close(), output)
end

local function issue(set, name, path)
  local recipe, pair = RECIPES[name], { cert = path .. ".pem", key = path .. ".key" }
  local cert, key, request = script.quote(pair.cert), script.quote(pair.key), script.quote(path .. ".csr")
  local issuer = recipe.issuer and set[recipe.issuer]
  local signer = issuer and ("-CA %s -CAkey %s"):format(script.quote(issuer.cert), script.quote(issuer.key))
  -- The request goes through a file: at the end of a pipe, a self-signing x509 could read the key before it is written.
  run(table.concat({
    "openssl req -new -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -out " .. request,
    ("-subj '/CN=tide %s' -keyout %s -addext %s"):format(name, key, table.concat(recipe, " -addext ")),
    ("&& openssl x509 -req -in %s -copy_extensions copy -days %d -out %s"):format(request, recipe.days or 2, cert),
    signer or "-key " .. key,
    recipe.has_chain and ("&& cat %s >> %s"):format(script.quote(issuer.cert), cert) or "",
  }, " "))
  return pair
end

local function make(folder)
  return setmetatable({ make = make }, {
    __index = function(set, name)
      if name == "ca" then return set.authority.cert end
      if not RECIPES[name] then return nil end
      folder = folder or script.temp_dir()
      set[name] = issue(set, name, folder .. "/" .. name)
      return set[name]
    end,
  })
end

-- busted reloads modules for each spec file, and the registry outlasts that.
local registry = debug.getregistry()
registry["spec.certificates"] = registry["spec.certificates"] or make()
return registry["spec.certificates"]
