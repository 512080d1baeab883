-- Identifies the server that executes a script whose first key is KEYS[1]; nil if it cannot.
return require("process_id")() or require("read_text")("INFO", "server"):match("run_id:(%x+)")
