"""`onnxfit verify A B` on files that onnxfit did not make: no false alarm, and no missed fault."""

import json

import numpy as np
import pytest
from support import save_model

X = "(float[16,32] x) => (float[16,32] y)"
IMAGE = "(float[1,4,64,64] x) => (float[1,4,64,64] y)"
INDEX = "(float[64,8] x) => (int64[64,1] y)"
VAST = "(float[100000,100000,100] x) => (float[100000,100000,100] y)"
NORM = "(float[4,32] x, float[32] G) => (float[4,32] y)"
STABLE_SOFTPLUS = "<float one={1}> {a=Abs(x) n=Neg(a) e=Exp(n) s=Add(e,one) l=Log(s) r=Relu(x) y=Add(r,l)}"
ROUND = "<float k={1000}, float p={40}, float q={25}>"
THIRD = "<float three={3}, float third={0.33333334}>"
QUIET = "<float k={12}, float one={1}>"
SMALL = "<float k={1e-8}, float one={1}>"
ROUGH_TANH = "d=Add(a,a) s=Sigmoid(d) u=Add(s,s) t=Sub(u,one)"
BRANCHES = "y=If(c)<then_branch=a()=>(float[4] p){{p=Abs(x)}}, else_branch=b()=>(float[4] q){{q={}(x)}}>"
RARELY = "<float far={{1e6}}> {{m=ReduceMax<keepdims=0>(x) c=Less(m,far) " + BRANCHES + "}}"

SAME = {
    "stable softplus": (X, "{y=Softplus(x)}", STABLE_SOFTPLUS),
    "tanh through sigmoid": (X, "{y=Tanh(x)}", "<float one={1}> {d=Add(x,x) s=Sigmoid(d) t=Add(s,s) y=Sub(t,one)}"),
    "a third": (X, THIRD + "{y=Div(x,three)}", THIRD + "{y=Mul(x,third)}"),
    "a tiny probability": (
        X,
        QUIET + "{a=Sub(x,k) y=Sigmoid(a)}",
        QUIET + "{a=Sub(k,x) e=Exp(a) s=Add(e,one) y=Div(one,s)}",
    ),
    "NaN in the same places": (X, "{y=Sqrt(x)}", "<float h={0.5}> {y=Pow(x,h)}"),
    "flips at a threshold": (IMAGE, ROUND + "{a=Mul(x,k) y=Floor(a)}", ROUND + "{t=Mul(x,p) a=Mul(t,q) y=Floor(a)}"),
    "ties in ArgMax": (INDEX, "{r=Relu(x) y=ArgMax<axis=1>(r)}", "{r=Relu(x) y=ArgMax<axis=1,select_last_index=1>(r)}"),
    "cancellation": (
        X,
        "<float three={3}, float big={3000}> {a=Div(x,three) b=Add(a,big) y=Sub(b,big)}",
        "<float three={3}> {y=Div(x,three)}",
    ),
    "a pole": (IMAGE, THIRD + "{a=Div(x,three) y=Tan(a)}", THIRD + "{a=Mul(x,third) y=Tan(a)}"),
    "names that mean other things": (X, "{t=Neg(x) y=Abs(t)}", "{t=Abs(x) y=Identity(t)}"),
    "float16": (
        "(float16[16,32] x) => (float16[16,32] y)",
        "{y=HardSwish(x)}",
        "{h=HardSigmoid<alpha=0.1667>(x) y=Mul(x,h)}",
    ),
    "random numbers": (X, "{r=RandomNormalLike(x) y=Add(x,r)}", "{n=RandomNormalLike(x) y=Add(n,x)}"),
    "sizes that must agree": ("(float[a,b] x, float[c,d] z) => (float[a,b] y)", "{y=Add(x,z)}", "{y=Add(z,x)}"),
    "a size that must divide": (
        "(float[1,n] x) => (float[m,128] y)",
        "<int64[2] s={-1,128}> {t=Reshape(x,s) y=Relu(t)}",
        "<int64[2] s={-1,128}> {t=Relu(x) y=Reshape(t,s)}",
    ),
    "integer division": ("(int32[9] x, int32[9] z) => (int32[9] y)", "{y=Div(x,z)}", "{n=Neg(x) m=Neg(z) y=Div(n,m)}"),
}

DIFFERENT = {
    "a tenth of a percent": (X, "<float k={2}> {y=Mul(x,k)}", "<float k={2.002}> {y=Mul(x,k)}"),
    "overflow": (X, "{y=Softplus(x)}", "<float one={1}> {e=Exp(x) s=Add(e,one) y=Log(s)}"),
    "a clip that few values reach": (X, "{y=Relu(x)}", "<float a={0}, float b={6}> {y=Clip(x,a,b)}"),
    "another epsilon": (NORM, "{y=LayerNormalization(x,G)}", "{y=LayerNormalization<epsilon=1e-6>(x,G)}"),
    "halves rounded up": (X, "{y=Round(x)}", "<float h={0.5}> {s=Add(x,h) y=Floor(s)}"),
    "an open threshold": (
        "(float[16,32] x) => (bool[16,32] y)",
        "<float z={0}> {y=Greater(x,z)}",
        "<float z={0}> {y=GreaterOrEqual(x,z)}",
    ),
    "a faint channel": (
        "(float[1,2,64] x) => (float[1,2,64] y)",
        "<float[2,1] k={1000,0.01}> {y=Mul(x,k)}",
        "<float[2,1] k={1000,0.0102}> {y=Mul(x,k)}",
    ),
    "a faint column": (
        "(float[1,64,2] x) => (float[1,64,2] y)",
        "<float[2] k={1000,0.01}> {y=Mul(x,k)}",
        "<float[2] k={1000,0.0102}> {y=Mul(x,k)}",
    ),
    "beside a mask": (
        "(float[8,2] x) => (float[8,2] y)",
        "<float[2] m={0,-1e30}> {y=Add(x,m)}",
        "<float[2] m={0.01,-1e30}> {y=Add(x,m)}",
    ),
    "the border": (
        IMAGE,
        "{y=AveragePool<kernel_shape=[3,3],pads=[1,1,1,1]>(x)}",
        "{y=AveragePool<kernel_shape=[3,3],pads=[1,1,1,1],count_include_pad=1>(x)}",
    ),
    "a fault among flips": (
        IMAGE,
        ROUND + "{a=Mul(x,k) y=Floor(a)}",
        ROUND + "{t=Mul(x,p) a=Mul(t,q) y=Round(a)}",
    ),
    "no tie": (INDEX, "{y=ArgMax<axis=1>(x)}", "{a=Abs(x) y=ArgMax<axis=1>(a)}"),
    "NaN swallowed": (X, "{y=Sqrt(x)}", "{r=Relu(x) y=Sqrt(r)}"),
    "a batch of one assumed": (
        "(float[n,4] x) => (float[n,4] y)",
        "{y=Softmax<axis=1>(x)}",
        "<int64[1] f={-1}> {s=Shape(x) t=Reshape(x,f) m=Softmax(t) y=Reshape(m,s)}",
    ),
    "one branch": (
        "(float[4] x, bool c) => (float[4] y)",
        "{y=If(c)<then_branch=a()=>(float[4] p){p=Exp(x)}, else_branch=b()=>(float[4] q){q=Neg(x)}>}",
        "{y=Exp(x)}",
    ),
    "high token ids": (
        "(int64[1,n] x, float[500,4] E) => (float[1,n,4] y)",
        "{y=Gather(E,x)}",
        "<int64 top={400}> {c=Min(x,top) y=Gather(E,c)}",
    ),
    "large integers": (
        "(int64[4] x) => (int64[4] y)",
        "<int64 k={1152921504606846976}> {y=Add(x,k)}",
        "<int64 k={1152921504606846977}> {y=Add(x,k)}",
    ),
    "all of a small value": (
        X,
        SMALL + "{a=Mul(x,k) y=Tanh(a)}",
        SMALL + "{a=Mul(x,k) " + ROUGH_TANH + " y=Identity(t)}",
    ),
    "a small value that is scaled up": (
        X,
        SMALL + "{a=Mul(x,k) t=Tanh(a) y=Div(t,k)}",
        SMALL + "{a=Mul(x,k) " + ROUGH_TANH + " y=Div(t,k)}",
    ),
    "NaN in an input passes a comparison": (
        X,
        "<float z={0}> {c=Greater(x,z) y=Where(c,x,z)}",
        "<float z={0}> {c=LessOrEqual(x,z) y=Where(c,z,x)}",
    ),
    "NaN from extreme data passes a comparison": (
        X,
        "<float k={9}, float z={0}> {s=Add(x,k) r=Sqrt(s) c=Greater(r,z) y=Where(c,r,z)}",
        "<float k={9}, float z={0}> {s=Add(x,k) r=Sqrt(s) c=LessOrEqual(r,z) y=Where(c,z,r)}",
    ),
    "one name for two sizes": (
        "(float[t] x, float[t] z) => (float[n] y)",
        "<int64[1] o={0}> {s=Shape(x) y=Slice(z,o,s)}",
        "{y=Identity(z)}",
    ),
    "an empty input": (
        "(float[n,3] x) => (float[3,n] y)",
        "{y=Transpose(x)}",
        "<int64[2] s={3,0}> {t=Transpose(x) n=Size(x) f=Cast<to=9>(n) y=If(f)<then_branch=a()=>(p){p=Identity(t)}, "
        "else_branch=b()=>(q){q=Identity(x)}>}",
    ),
    "no detections": (
        "(float[20] x, float[20,3,4] m) => (float[n,12] y)",
        "<float low={-9}> {c=Greater(x,low) k=Compress<axis=0>(m,c) y=Flatten(k)}",
        "<float low={-9}, int64[2] s={0,-1}> {c=Greater(x,low) k=Compress<axis=0>(m,c) y=Reshape(k,s)}",
    ),
    "a long input": (
        "(float[t] x) => (float[n] y)",
        "{y=Relu(x)}",
        "<int64[1] o={0}, int64[1] e={200}> {s=Slice(x,o,e) y=Relu(s)}",
    ),
    "a short input": (
        "(float[t] x) => (float[n] y)",
        "<int64[1] o={-3}, int64[1] e={9999}> {y=Slice(x,o,e)}",
        "<int64[3] i={-3,-2,-1}> {y=Gather(x,i)}",
    ),
    "a branch that no data takes": ("(float[4] x) => (float[4] y)", RARELY.format("Neg"), RARELY.format("Exp")),
    "an input with a default": (
        "(float[8] x, float k) => (float[8] y)",
        "<float k={2}> {y=Mul(x,k)}",
        "<float k={2}> {a=Add(x,x) z=Sub(k,k) y=Add(a,z)}",
    ),
    "a map": (
        "(float[3,2] x) => (seq(map(int64, float)) y)",
        "{y=ai.onnx.ml.ZipMap<classlabels_int64s=[1,2]>(x)}",
        "{y=ai.onnx.ml.ZipMap<classlabels_int64s=[2,1]>(x)}",
    ),
}


@pytest.fixture
def verify(onnxfit, tmp_path):
    def run(original, fitted, *flags, status):
        domains = {"ai.onnx.ml": 3, "custom": 1}
        a = save_model(tmp_path / "a.onnx", original, domains=domains)
        b = save_model(tmp_path / "b.onnx", fitted, domains=domains)
        done = onnxfit("verify", a, b, "--json", *flags, status=status)
        return done.stderr if status == 2 else json.loads(done.stdout)

    return run


@pytest.mark.parametrize("case", SAME)
def test_rounding_is_no_fault(verify, case):
    interface, original, fitted = SAME[case]
    assert verify(interface + original, interface + fitted, status=0)["samples"] > 1


@pytest.mark.parametrize("case", DIFFERENT)
def test_a_fault_is_found(verify, case):
    interface, original, fitted = DIFFERENT[case]
    summary = verify(interface + original, interface + fitted, status=1)["summary"]
    assert "the output 'y'" in summary or "does not run on" in summary


@pytest.mark.parametrize(
    ("fitted", "words"),
    [
        ("(float[16,32] x) => (float[16,32] z) {z=Relu(x)}", "no output 'y'"),
        ("(float[16,32] z) => (float[16,32] y) {y=Relu(z)}", "input 'z'"),
        ("(double[16,32] x) => (double[16,32] y) {y=Relu(x)}", "float64"),
        ("(float[16,32] x) => (float[32,16] y) {r=Relu(x) y=Transpose(r)}", "[32,16]"),
        (X + "<int64 k={1}> {y=Add(x,k)}", "does not load"),
    ],
)
def test_another_interface_or_an_invalid_model_differs(verify, fitted, words):
    assert words in verify(X + "{y=Relu(x)}", fitted, status=1)["summary"]


@pytest.mark.parametrize(
    ("original", "fitted", "words"),
    [
        (X + "{y=custom.Magic(x)}", X + "{y=custom.Magic(x)}", "Magic"),
        (X + "{y=Sub(x,x)}", X + "<float z={0}> {y=Mul(x,z)}", "proves little"),
        (X + "{y=RandomNormalLike(x)}", X + "{y=RandomUniformLike(x)}", "random"),
        (VAST + "{y=Relu(x)}", VAST + "{y=Abs(x)}", "verification memory"),
        (X + "{y=custom.Magic<a=1>(x)}", X + "{y=custom.Magic<a=2>(x)}", "0 of 1 rewritten region"),
        (
            X + "<float three={3}, float big={3e6}> {a=Div(x,three) b=Add(a,big) y=Sub(b,big)}",
            X + "<float three={3}> {y=Div(x,three)}",
            "but so is the original",
        ),
        (*["(int32[9] x) => (int32[9] y) {z=Sub(x,x) y=Div(x,z)}"] * 2, "runs on none"),
    ],
)
def test_what_proves_nothing_is_not_called_verified(verify, original, fitted, words):
    assert words in " ".join(verify(original, fitted, status=2).split())


def test_the_tolerance_is_the_users_to_choose(verify):
    interface, original, fitted = DIFFERENT["a tenth of a percent"]
    result = verify(interface + original, interface + fitted, "--tolerance", "0.01", status=0)
    assert result["outputs"][0]["error"] == pytest.approx(1e-3, rel=0.01)


def test_rounding_is_reported_and_a_tolerance_of_zero_refuses_it(verify):
    interface, original, fitted = SAME["a third"]
    assert 0 < verify(interface + original, interface + fitted, status=0)["outputs"][0]["error"] < 1e-4
    verify(interface + original, interface + fitted, "--tolerance", "0", status=1)


def test_every_sample_of_a_stack_counts(verify, tmp_path):
    models = [X + "{y=Relu(x)}", X + "<float a={0}, float b={1e4}> {y=Clip(x,a,b)}"]
    seeded = verify(*models, status=0)["samples"]
    stack = np.random.default_rng(0).random((3, 16, 32))
    np.save(tmp_path / "x.npy", stack)
    assert verify(*models, "--input", "x=x.npy", status=0)["samples"] == seeded + 3
    stack[2, 5, 5] = 2e4
    np.save(tmp_path / "x.npy", stack)
    verify(*models, "--input", "x=x.npy", status=1)


@pytest.mark.parametrize(("case", "shape"), [("a clip that few values reach", (16, 32)), ("a short input", (9,))])
def test_a_sample_does_not_replace_the_seeded_ones(verify, tmp_path, case, shape):
    interface, original, fitted = DIFFERENT[case]
    np.save(tmp_path / "x.npy", np.random.default_rng(0).random(shape))
    verify(interface + original, interface + fitted, "--input", "x=x.npy", status=1)


def test_the_last_row_of_a_table_of_positions_is_read(verify):
    model = """(float[1,t,2] x, float[700,2] P) => (float[1,t,2] y) <int64[1] o={0}, int64[1] most={%d}> {
        s=Shape<start=1,end=2>(x) e=Min(s,most) p=Slice(P,o,e) f=Slice(x,o,e,axis) y=Add(f,p) }"""
    model = model.replace("<int64[1] o", "<int64[1] axis={1}, int64[1] o")
    limited = model.replace("f=Slice(x,o,e,axis)", "f=Identity(x)")
    verify(limited % 700, limited % 700, status=0)
    verify(limited % 700, model % 699, status=1)


def test_a_wrong_step_that_no_output_shows_is_found_inside_a_branch(verify):
    chain = " ".join(f"{b}=Sin({a})" for a, b in zip("xabcdefg", "abcdefgh", strict=True))
    model = """(float[4] x, bool on) => (float[4] y) <float k={%d}> {y=If(on)<else_branch=q()=>(float[4] n){n=Neg(x)},
        then_branch=p()=>(float[4] t){%s s=Sub(h,k) r=Relu(s) t=Add(r,x)}>}"""
    assert verify(model % (2, chain), model % (3, chain), status=1)["blame"]["tensor"] == "s"


def test_a_forced_branch_is_mentioned_and_a_missed_one_is_named(verify):
    model = "(float[4] x) => (float[4] y)" + RARELY.format("Neg")
    assert "1 branch of If that had to be forced" in verify(model, model, status=0)["summary"]
    summary = verify(model, "(float[4] x) => (float[4] y) {y=Abs(x)}", status=0)["summary"]
    assert "no sample took the else branch of If (output 'y')" in summary


def test_a_branch_inside_a_loop_is_exercised(verify):
    model = """(float[4] start) => (float[4] end) <int64 n={3}, bool go={1}> { end=Loop(n,go,start)<body=
        g(int64 i, bool on, float[4] x)=>(bool more, float[4] y)%s>}"""
    original, fitted = (model % RARELY.format(op).replace("{m=", "{more=Identity(on) m=") for op in ("Neg", "Exp"))
    assert "in the else branch of If" in verify(original, fitted, status=1)["summary"]


AROUND_CUSTOM = X + "<float[16,32] c> {{a={}(x) c=custom.Magic(a) r=Relu(c) y={}(r)}}"


def test_regions_around_a_custom_operator_are_compared_alone(verify):
    original = AROUND_CUSTOM.format("Sin", "Abs")
    # Right only because the Relu before it gives no negative number.
    assert (
        "1 rewritten region matches" in verify(original, AROUND_CUSTOM.format("Sin", "Identity"), status=0)["summary"]
    )
    assert verify(original, AROUND_CUSTOM.format("Cos", "Abs"), status=1)["blame"]["tensor"] == "a"
    assert verify(original, AROUND_CUSTOM.format("Sin", "Sqrt"), status=1)["blame"]["tensor"] == "y"


def test_a_model_that_is_too_large_is_compared_by_regions(verify):
    model = """(float[64] x) => (float[1,1] y) <int64[2] s={100000000,64}> {a=%s e=Expand(a,s) y=ReduceMax(e)}"""
    result = verify(model % "Add(x,x)", model % "Sum(x,x)", status=0)
    assert "verification memory" in result["notes"][0]
    verify(model % "Add(x,x)", model % "Mul(x,x)", status=1)


@pytest.mark.parametrize(
    ("sample", "words"),
    [(np.zeros((3, 5), np.int64), "[3,5]"), (np.full(4, 0.5), "float64"), (np.full(4, 9), "does not run")],
)
def test_an_unsuitable_sample_is_bad_input(verify, tmp_path, sample, words):
    np.save(tmp_path / "x.npy", sample)
    model = "(int64[4] x, float[5] E) => (float[4] y) {y=Gather(E,x)}"
    assert words in verify(model, model, "--input", "x=x.npy", status=2)
