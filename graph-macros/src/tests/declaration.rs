//! What `cargo expand` shows of a kernel's declaration.

use quote::quote;

#[test]
fn one_kernel() {
    let block = quote! {
        unsafe extern "C" {
            #[launch(grid = n.div_ceil(256), block = 256)]
            #[twin(add_twin)]
            safe fn add(x: &mut [f32], amount: f32, #[len(x)] n: u32);
        }
    };
    let tokens = crate::kernels::expand(quote!(code = "..."), block, &quote!(::graph_runtime));
    insta::assert_snapshot!(prettyplease::unparse(&syn::parse2(tokens).unwrap()));
}
