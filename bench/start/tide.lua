local tide = require "tide"

tide.set_timeout(1, print, "done")
tide.run()
