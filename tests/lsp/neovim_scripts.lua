-- With the shipped configuration: opt in, save a script, and see the error in a file that is closed.
vim.cmd("filetype on")
vim.g.dtypec_check_scripts = true
vim.lsp.enable("dtypec")
vim.cmd.edit("train.py")
assert(vim.wait(30000, function()
  return #vim.lsp.get_clients({ bufnr = 0 }) > 0
end, 10))
vim.cmd.write()
assert(vim.wait(30000, function()
  return #vim.diagnostic.get() > 0
end, 10))
local found = vim.diagnostic.get()[1]
io.stdout:write(vim.json.encode({ vim.fs.basename(vim.fn.bufname(found.bufnr)), found.lnum, found.code }))
