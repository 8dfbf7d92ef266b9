-- What a user does in Neovim, with the shipped configuration: open a seed, see the error, hover,
-- apply the fix, and see the error go. test_neovim.py runs it in a folder that has model.c.

local function await(what, condition)
  local value
  vim.wait(30000, function()
    value = condition()
    return value
  end, 10)
  return assert(value, "timed out waiting for " .. what)
end

local function go_to(text)
  vim.fn.cursor(1, 1)
  assert(vim.fn.search("\\V" .. text) > 0, text)
end

local function press(keys)
  vim.api.nvim_feedkeys(vim.keycode(keys), "mtx", false)
end

local function floating_text()
  for _, window in ipairs(vim.api.nvim_list_wins()) do
    if vim.api.nvim_win_get_config(window).relative ~= "" then
      local lines = vim.api.nvim_buf_get_lines(vim.api.nvim_win_get_buf(window), 0, -1, true)
      vim.api.nvim_win_close(window, true)
      return table.concat(lines, "\n")
    end
  end
end

local function underlined(diagnostic)
  local line = vim.fn.getline(diagnostic.lnum + 1)
  return line:sub(diagnostic.col + 1, diagnostic.end_col)
end

local function first_diagnostic()
  return vim.diagnostic.get(0)[1]
end

local function work()
  local seen = {}
  vim.cmd("filetype on")
  vim.lsp.enable("dtypec")
  vim.cmd.edit("model.c")

  local diagnostic = await("the error", first_diagnostic)
  seen.error = { diagnostic.code, underlined(diagnostic) }
  seen.cause = diagnostic.user_data.lsp.relatedInformation[1].message

  go_to("x, weight, bias")
  press("K")
  seen.hover = await("the hover", floating_text)
  seen.hints = vim.tbl_map(function(hint)
    return hint.inlay_hint.label
  end, await("the hints", function()
    local hints = vim.lsp.inlay_hint.get({ bufnr = 0 })
    return #hints > 0 and hints
  end))

  vim.lsp.buf.code_action({ apply = true })
  await("the error to go", function()
    return not first_diagnostic()
  end)
  seen.fixed = vim.trim(vim.fn.getline(diagnostic.lnum + 1))

  press("u")
  seen.undone = await("the error to come back", first_diagnostic).code

  local client = vim.lsp.get_clients({ name = "dtypec" })[1]
  client:stop()
  await("the server to end", function()
    return #vim.lsp.get_clients() == 0
  end)
  return seen
end

io.stdout:write(vim.json.encode(work()))
