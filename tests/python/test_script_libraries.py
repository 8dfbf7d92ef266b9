"""What libraries do on a script's behalf: downloading, denoising, averaging, generating code."""

from test_scripts import check, folder  # noqa: F401 - they are fixtures


def test_a_download_still_works_after_a_save(check, tmp_path):  # noqa: F811
    (tmp_path / "served").mkdir()
    (tmp_path / "served" / "head.pt").write_text("weights")
    script = """
        import functools, http.server, threading, urllib.request
        handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=sys.argv[1])
        server = http.server.HTTPServer(("127.0.0.1", 0), handler)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/head.pt"
        step()
        torch.save(model.state_dict(), "last.pt")
        path = os.path.join(os.environ["TORCH_HOME"], "head.pt")
        torch.hub.download_url_to_file(url, path, progress=False)
        print(">", open(path).read())
        try:
            urllib.request.urlopen(url)
        except OSError as error:
            print(">", "a check sends nothing" in str(error))
        server.shutdown()
    """
    (tmp_path / "cache").mkdir(exist_ok=True)
    environment = {"TORCH_HOME": str(tmp_path / "cache"), "no_proxy": "127.0.0.1"}
    result = check(script, "--", str(tmp_path / "served"), environment=environment)
    assert (result.status, result.printed) == (0, ["weights", "True"])


def test_a_pipeline_denoises_for_a_few_steps(check):  # noqa: F811
    result = check("""
        from diffusers import DDPMPipeline, DDPMScheduler, UNet2DModel
        blocks = {"down_block_types": ["DownBlock2D"], "up_block_types": ["UpBlock2D"]}
        unet = UNet2DModel(8, layers_per_block=1, block_out_channels=[32], **blocks)
        pipeline = DDPMPipeline(unet, DDPMScheduler()).to("cuda")
        print(">", pipeline().images[0].size, len(pipeline.scheduler.timesteps))
    """)
    assert (result.status, result.printed) == (0, ["(8, 8) 4"])


def test_an_average_ends_on_its_true_decay(check):  # noqa: F811
    result = check("""
        from diffusers.training_utils import EMAModel
        from torch.optim.swa_utils import AveragedModel
        narrow = torch.nn.Linear(4, 4).cuda().bfloat16()
        warm, quick = EMAModel(narrow.parameters()), EMAModel(narrow.parameters(), decay=0.9)
        often, seldom = AveragedModel(narrow), AveragedModel(narrow)
        for epoch in range(20):
            for i in range(500):
                step()
                warm.step(narrow.parameters())
                quick.step(narrow.parameters())
                often.update_parameters(narrow)
            seldom.update_parameters(narrow)
        print(">", warm.cur_decay_value == warm.get_decay(optimization_step=10000))
        print(">", quick.cur_decay_value, int(often.n_averaged), int(seldom.n_averaged))
    """)
    assert result.printed == ["True", "0.9 10000 20"]
    assert result.codes == ["lost-update"] * 2


def test_a_generated_module_can_be_imported(check):  # noqa: F811
    result = check("""
        import importlib, importlib.util, pathlib
        for name in ("sizes.py", "made/__init__.py", "made/depths.py", "runs/log.txt"):
            pathlib.Path(name).parent.mkdir(exist_ok=True)
            pathlib.Path(name).write_text("N = 4")
        importlib.invalidate_caches()
        import sizes, made.depths
        step()
        print(">", sizes.N, made.depths.N, importlib.util.find_spec("absent"))
    """)
    assert (result.status, result.printed) == (0, ["4 4 None"])
