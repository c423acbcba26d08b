from ncu_mcp.report.readers.formats import open_text


def listing(name, *sass):
    rows = "".join(f'"0x7f{i}0","{text}","8"\n' for i, text in enumerate(sass))
    return f'"Kernel Name","{name}"\n"Address","Source","Instructions Executed"\n{rows}'


def test_a_called_function_on_a_source_page_is_no_launch():
    kernel = listing("caller", "CALL.ABS.NOINC 0x0", "@P0 EXIT", "RET.REL.NODEC R2 0x0")
    report = open_text(listing("series", "RET.ABS.NODEC R20 0x0") + kernel).report
    assert [info.kernel for info in report.launches] == ["caller"]
    assert "`series`" in report.losses
    assert open_text(kernel).report.losses is None
