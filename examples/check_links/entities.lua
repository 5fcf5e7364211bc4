-- Decodes the character references in an attribute's value.

-- These may also be written without their semicolon.
local OLD = { amp = "&", AMP = "&", lt = "<", LT = "<", gt = ">", GT = ">", quot = '"', QUOT = '"' }
local LATIN_1 = [[
  nbsp iexcl cent pound curren yen brvbar sect uml copy ordf laquo not shy reg macr deg plusmn sup2 sup3 acute micro
  para middot cedil sup1 ordm raquo frac14 frac12 frac34 iquest Agrave Aacute Acirc Atilde Auml Aring AElig Ccedil
  Egrave Eacute Ecirc Euml Igrave Iacute Icirc Iuml ETH Ntilde Ograve Oacute Ocirc Otilde Ouml times Oslash Ugrave
  Uacute Ucirc Uuml Yacute THORN szlig agrave aacute acirc atilde auml aring aelig ccedil egrave eacute ecirc euml
  igrave iacute icirc iuml eth ntilde ograve oacute ocirc otilde ouml divide oslash ugrave uacute ucirc uuml yacute
  thorn yuml]]
local code_point = 0xA0
for name in LATIN_1:gmatch("%w+") do
  OLD[name], code_point = utf8.char(code_point), code_point + 1
end

local NEW = {
  apos = "'", ast = "*", colon = ":", comma = ",", commat = "@", dollar = "$", equals = "=", excl = "!", lowbar = "_",
  lpar = "(", rpar = ")", lsqb = "[", rsqb = "]", num = "#", percnt = "%", period = ".", plus = "+", quest = "?",
  semi = ";", sol = "/", Tab = "\t", NewLine = "\n", ndash = "–", mdash = "—", lsquo = "‘", rsquo = "’", euro = "€",
}

---@param digits string
---@param base integer
---@return string
local function character(digits, base)
  digits = digits:match("^0*(.*)")
  local code = #digits <= 7 and tonumber(digits, base) or 0
  local is_valid = code > 0 and code <= 0x10FFFF and (code < 0xD800 or code > 0xDFFF)
  return utf8.char(is_valid and code or 0xFFFD)
end

---@param name string
---@param ending string ";", "=" or nothing
---@return string? text nil to leave it as it is, as with the "&copy=1" of a query
local function decode(name, ending)
  local hex, after_hex = name:match("^#[xX](%x+)(.*)")
  local decimal, after_decimal = name:match("^#(%d+)(.*)")
  if hex or decimal then
    local rest = (after_hex or after_decimal) .. ending
    return character(hex or decimal, hex and 16 or 10) .. (rest == ";" and "" or rest)
  end
  return ending ~= "=" and OLD[name] or ending == ";" and NEW[name] or nil
end

---@param text string
---@return string
return function(text)
  return text:find("&", 1, true) and text:gsub("&(#?%w+)([;=]?)", decode) or text
end
