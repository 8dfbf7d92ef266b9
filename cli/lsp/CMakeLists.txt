target_sources(dtypec PRIVATE
  frame.c value.c channel.c uri.c position.c watch.c worker.c document.c
  review.c diagnostics.c marks.c type_text.c
  server.c messages.c sync.c checks.c queries.c)
