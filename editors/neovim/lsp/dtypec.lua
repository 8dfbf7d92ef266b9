-- dtypec's language server, for Neovim 0.11 or later. It runs beside clangd.
-- Copy this file to ~/.config/nvim/lsp/, and call vim.lsp.enable("dtypec") in init.lua.
local cmd = { "dtypec", "lsp" }
local filetypes = { "c", "cpp" } -- Neovim takes a .h file for C++

-- Checking Python runs it. To opt in, set vim.g.dtypec_check_scripts = true before that call.
if vim.g.dtypec_check_scripts == true or vim.g.dtypec_check_scripts == 1 then
  table.insert(cmd, "--check-scripts")
  table.insert(filetypes, "python")
end

return {
  cmd = cmd,
  filetypes = filetypes,
  -- With no root, one server sees every buffer, and so a model sees its unsaved headers.
  on_attach = function(_, buffer)
    vim.lsp.inlay_hint.enable(true, { bufnr = buffer })
  end,
}
