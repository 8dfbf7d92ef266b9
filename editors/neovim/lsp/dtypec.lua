-- dtypec's language server, for Neovim 0.11 or later. It runs beside clangd.
-- Copy this file to ~/.config/nvim/lsp/, and call vim.lsp.enable("dtypec") in init.lua.
return {
  cmd = { "dtypec", "lsp" },
  filetypes = { "c", "cpp" }, -- Neovim takes a .h file for C++
  -- With no root, one server sees every buffer, and so a model sees its unsaved headers.
  on_attach = function(_, buffer)
    vim.lsp.inlay_hint.enable(true, { bufnr = buffer })
  end,
}
