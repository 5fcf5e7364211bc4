#!/usr/bin/env lua5.4
-- Crawls a site, and lists each broken link with the pages that hold it. See docs/tools.md.
local tide, fs = require "tide", require "tide.fs"

-- The real path, so that a link to this script works too.
package.path = fs.realpath(arg[0]):match("^.*/") .. "?.lua;" .. package.path
local address = require "check_links.address"
local new_crawl = require "check_links.crawl"
local options = require "support.options"
local report = require "check_links.report"

local BROKEN, INTERRUPTED = 1, 130

local COMMAND = {
  usage = "check_links.lua [options] URL",
  about = "Crawls the site at URL, and lists each broken link with the pages that hold it.",
  notes = "Exit status: 0 if none is broken, 1 if any is, 2 if there is nothing to crawl, 130 after Ctrl-C.",
  options = {
    { "--concurrency", "N", "the most URLs to check at a time", default = 16, type = "integer", min = 1 },
    { "--timeout", "MS", "the time allowed for each request", default = 15000, type = "number", min = 1 },
    { "--retries", "N", "further tries if a failure may pass", default = 2, type = "integer", min = 0 },
    { "--skip-external", nil, "do not check links to other origins" },
    { "--json", nil, "print the result as JSON" },
  },
}

local given, words = options.parse(arg, COMMAND)
if #words ~= 1 then options.fail(COMMAND, "One URL is needed") end
local url, origin = address.resolve(words[1], words[1])
if not origin then options.fail(COMMAND, ("'%s' is not an http:// or https:// URL"):format(words[1])) end

local crawl = new_crawl(given)
local began = tide.now()
local is_complete, err = pcall(tide.run, crawl.run, crawl, url, origin)
if not is_complete and err.code ~= "EINTR" then error(err, 0) end

local findings = report.findings(crawl)
if given.json then report.print_json(findings) else report.print_text(findings) end
io.stdout:flush()
local summary = report.summary(findings, crawl.page_count, tide.now() - began)
io.stderr:write(is_complete and "" or "Interrupted: ", summary, "\n")

if not is_complete then os.exit(INTERRUPTED, true) end
if #findings.broken > 0 then os.exit(BROKEN, true) end
if crawl.page_count == 0 then options.fail(COMMAND, url .. " is not an HTML page") end
