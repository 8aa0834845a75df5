//! `#[derive(Pod)]`, which `rankwire` exports. The derive of `bytemuck` works only in a crate that depends on that.

use proc_macro::TokenStream;
use quote::quote;
use syn::punctuated::Punctuated;
use syn::{Data, DeriveInput, Error, Meta, Token, parse_macro_input, parse_quote};

/// Makes a struct an element of messages. It implements `bytemuck`'s `Pod` and `Zeroable`.
///
/// The struct must be `Copy` and `#[repr(C)]` or `#[repr(transparent)]`, with only `Pod` fields and no padding.
#[proc_macro_derive(Pod)]
pub fn derive_pod(input: TokenStream) -> TokenStream {
    expand(parse_macro_input!(input)).unwrap_or_else(|error| error.into_compile_error().into())
}

fn expand(mut input: DeriveInput) -> Result<TokenStream, Error> {
    let (name, reprs) = (&input.ident, reprs(&input)?);
    let has = |repr| reprs.iter().any(|meta| matches!(meta, Meta::Path(path) if path.is_ident(repr)));
    let refusal = |message| Err(Error::new(name.span(), message));
    let Data::Struct(data) = &input.data else {
        return refusal("only a struct can derive `Pod`; `send_value` takes other types");
    };
    if !has("C") && !has("transparent") {
        return refusal("`Pod` needs `#[repr(C)]`, so that every build lays the fields out alike");
    }
    let fields: Vec<_> = data.fields.iter().map(|field| &field.ty).collect();
    let padding_check = if has("transparent") || has("packed") {
        None
    } else if input.generics.params.is_empty() {
        let message =
            format!("`{name}` has padding, which cannot be sent; reorder its fields, or add some to fill it");
        let size = quote!(::core::mem::size_of);
        Some(quote!(
            const _: () = ::core::assert!(#size::<#name>() == 0 #(+ #size::<#fields>())*, #message);
        ))
    } else {
        return refusal("a generic struct may have padding; it can derive `Pod` with `#[repr(C, packed)]`");
    };
    let bounds = &mut input.generics.make_where_clause().predicates;
    bounds.push(parse_quote!(Self: ::core::marker::Copy + 'static));
    fields.iter().for_each(|field| bounds.push(parse_quote!(#field: ::rankwire::Pod)));
    let (parameters, arguments, bounds) = input.generics.split_for_impl();
    // These are sound because every byte belongs to a field, and every field takes any bytes.
    let implementations = quote! {
        #padding_check
        unsafe impl #parameters ::rankwire::Zeroable for #name #arguments #bounds {}
        unsafe impl #parameters ::rankwire::Pod for #name #arguments #bounds {}
    };
    Ok(implementations.into())
}

/// What all the `repr` attributes list.
fn reprs(input: &DeriveInput) -> Result<Vec<Meta>, Error> {
    let mut reprs = Vec::new();
    for attribute in input.attrs.iter().filter(|attribute| attribute.path().is_ident("repr")) {
        reprs.extend(attribute.parse_args_with(Punctuated::<Meta, Token![,]>::parse_terminated)?);
    }
    Ok(reprs)
}
