//! A table for each library.

use crate::{all_fail, all_hold};

#[test]
fn conversions() {
    all_hold(&[
        "int('+7') == 7 && int(-1.9) == -1 && uint(2.0) == 2u && double('1_0.5') == 10.5 && bool('T')",
        "string(1e6) == '1e+06' && string(123456.5) == '123456.5' && double('0x1p-2') == 0.25",
        "string(bytes('é')) == 'é' && type(request) == map && type(ip('::1')) == net.IP",
    ]);
    all_fail(&[("int(request.user) == 0", "conversion error"), ("uint(0 - 1) == 0u", "out of range")]);
}

/// No server has confirmed these: they follow the source of Kubernetes 1.37.
#[test]
fn includes() {
    all_hold(&[
        "request.groups.includes('ops') && !request.groups.includes('op') && ![].includes(1)",
        "request.user.includes('alice') && !request.user.includes('ali') && !claims.includes('sub')",
        "claims.roles.includes('w') && claims.sub.includes('a1') && [1, 2].includes(2.0) && !['1'].includes(1)",
        "[[1]].includes([1]) && ![1].includes([1]) && !claims.org.id.includes('a')",
    ]);
    all_fail(&[("claims.absent.includes('a')", "absent")]);
    let cost = |source| crate::program(source).cost(&crate::variables());
    assert_eq!(cost("lists.range(50).includes(0)"), cost("lists.range(50).indexOf(0)"));
}

#[test]
fn time() {
    all_hold(&[
        "duration('1.5h') == duration('90m') && string(duration('-1500ms')) == '-1.5s'",
        "duration('90m').getHours() == 1 && duration('2s').getMilliseconds() == 2000",
        "timestamp('2024-01-01T23:00:00-02:00').getHours() == 1",
        "string(timestamp('2024-02-28T12:00:00.50+01:00') + duration('24h')) == '2024-02-29T12:00:00.5+01:00'",
        "timestamp('2024-07-01T00:00:00Z').getHours('Europe/Berlin') == 2 && timestamp(0).getMinutes('-00:15') == 45",
        "timestamp(0).getDayOfWeek() == 4 && timestamp(0).getMonth() == 0 && timestamp(0).getDate() == 1",
    ]);
    all_fail(&[
        ("timestamp(0).getHours('europe/berlin') == 1", "unknown time zone"),
        ("timestamp('9999-12-31T23:59:59Z') + duration('1s') > timestamp(0)", "timestamp overflow"),
    ]);
}

#[test]
fn optionals() {
    all_hold(&[
        "claims.?nope.or(claims.?sub).value() == 'a1' && optional.of(1).orValue(1 / 0) == 1",
        "request.groups[?5] == optional.none() && request.groups.last() == optional.of('ops')",
        "[1, ?optional.none(), ?optional.of(2)] == [1, 2] && {?'a': optional.ofNonZeroValue('')} == {}",
        "request.?user.optMap(u, size(u)).optFlatMap(n, [7][?n]) == optional.none()",
        "[optional.of(1), optional.none()].unwrapOpt() == [1]",
    ]);
    all_fail(&[("optional.none().value() == 1", "optional.none() dereference")]);
}

#[test]
fn strings() {
    all_hold(&[
        "'zoë😀'.charAt(2) == 'ë' && 'zoë😀'.substring(2) == 'ë😀' && 'a'.charAt(1) == ''",
        "'éaéa'.indexOf('a', 2) == 3 && 'éaéa'.lastIndexOf('a', 2) == 1 && 'a'.indexOf('b') == -1",
        "'a,b,c'.split(',', 2) == ['a', 'b,c'] && 'aé'.split('') == ['a', 'é'] && ''.split(',') == ['']",
        "'aaa'.replace('a', 'b', 2) == 'bba' && ' É a '.trim().lowerAscii() == 'É a'",
        r#"request.groups.join('+') == 'devs+ops' && strings.quote('a"\n') == r'"a\"\n"'"#,
        "'%s/%d %x %.2f%%'.format([request.user, -1, 255, 1234.5]) == 'alice/-1 ff 1,234.50%'",
        r#"'%s'.format([{'b': [1.0], 'a': 'x'}]) == '{"a":"x", "b":[1.000000]}'"#,
    ]);
    all_fail(&[("'a'.substring(2) == ''", "out of range"), ("'%d'.format([claims.sub]) == ''", "cannot format")]);
}

#[test]
fn lists_and_sets() {
    all_hold(&[
        "[3, 1, 3].sort().distinct().reverse() == [3, 1] && lists.range(4).slice(1, 3) == [1, 2]",
        "[[1], [], [2]].flatten() == [1, 2] && ['bb', 'a'].sortBy(s, size(s)) == ['a', 'bb']",
        "[1, 2].isSorted() && [1, 2].sum() == 3 && [2, 1].min() == 1 && [1, 2, 1].lastIndexOf(1) == 2",
        "sets.contains([1, 2], [2]) && sets.equivalent([1, 1], [1]) && !sets.intersects([1], [2])",
    ]);
    all_fail(&[("[1].slice(0, 2) == []", "cannot slice"), ("lists.range(0).max() == 0", "empty list")]);
}

#[test]
fn patterns_are_re2() {
    all_hold(&[
        r"request.user.matches('lic') && !'zoë'.matches(r'^\w+$') && !'٣'.matches(r'\d') && 'é'.matches(r'\pL')",
        r"'<'.matches(r'\<') && '&'.matches('[a&&b]') && 'a]'.matches('^[[a]]$') && 'a{,1}'.matches('^a{,1}$')",
        r"'aé'.matches(r'a\bé') && 'a.'.matches(r'\Qa.\E') && !'a\n'.matches('a$') && 'É'.matches('(?i)é')",
        "'a1b22'.find('[0-9]+') == '1' && 'a1b22c3'.findAll('[0-9]+', 2) == ['1', '22']",
    ]);
    all_fail(&[("'a'.matches(request.user + '(')", "missing closing )")]);
}

#[test]
fn urls() {
    all_hold(&[
        "url('HTTPS://u@Example.com:8443/a b').getHost() == 'Example.com:8443'",
        "url('https://[::1]:80/').getHostname() == '::1' && url('https://[::1]:80/').getPort() == '80'",
        "url('/a b/../%2f').getEscapedPath() == '/a%20b/..//' && url('/%2f').getEscapedPath() == '/%2f'",
        "url('/?a=1&a=%32&b&c;d=1').getQuery() == {'a': ['1', '2'], 'b': ['']}",
        r"!isURL('example.com') && !isURL('https://a\\@b/') && !isURL('https://a:b/')",
    ]);
    all_fail(&[("url('/?a=%ff').getQuery() == {} || true", "UTF-8")]);
}

#[test]
fn addresses() {
    all_hold(&[
        "cidr('10.0.0.0/8').containsIP('10.1.2.3') && !cidr('::/0').containsIP(ip('10.1.2.3'))",
        "cidr('10.0.0.0/8').containsCIDR('10.1.0.0/16') && !cidr('10.0.0.0/16').containsCIDR('10.0.0.0/8')",
        "string(cidr('10.1.2.3/8').masked()) == '10.0.0.0/8' && cidr('10.1.2.3/8').ip() == ip('10.1.2.3')",
        "ip('10.0.0.1').isGlobalUnicast() && ip('fe80::1').isLinkLocalUnicast() && !ip.isCanonical('::A')",
        "!isIP('010.0.0.1') && !isIP('::ffff:1.2.3.4') && !isIP('fe80::1%e') && !isCIDR('10.0.0.0/08')",
    ]);
    all_fail(&[("cidr('10.0.0.0/8').containsIP(request.user)", "parse error")]);
}

#[test]
fn quantities() {
    all_hold(&[
        "quantity('1Gi').isGreaterThan(quantity('1G')) && quantity('1000m') == quantity('1')",
        "quantity('1k').add(5).sub(quantity('1')).asInteger() == 1004 && sign(quantity('-1n')) == -1",
        "!quantity('1000m').isInteger() && quantity('0.1n') == quantity('1n') && !isQuantity('1K')",
        "quantity('1.5Ki').asApproximateFloat() == 1536.0",
    ]);
    all_fail(&[("quantity('1e2000000000').isLessThan(quantity('1'))", "limit of 1000")]);
}

#[test]
fn versions() {
    all_hold(&[
        "semver('1.10.0').isGreaterThan(semver('1.9.0')) && semver('1.0.0-rc.1').isLessThan(semver('1.0.0'))",
        "semver('1.0.0+a') == semver('1.0.0+b') && semver('v01.2', true).minor() == 2 && !isSemver('v1.2.0')",
    ]);
}

#[test]
fn named_formats() {
    all_hold(&[
        "format.dns1123Label().validate('a.b') == optional.of(['must not contain dots'])",
        "!format.dns1123LabelPrefix().validate('web-').hasValue() && format.dns1035Label().validate('1a').hasValue()",
        "!format.qualifiedName().validate('example.com/A_b').hasValue() && !format.named('nope').hasValue()",
        "format.date().validate('2023-02-29').hasValue() && !format.byte().validate('YQ==').hasValue()",
    ]);
}
